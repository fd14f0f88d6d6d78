#include "shared/store/sparing_disk.h"

#include <sys/stat.h>

#include <algorithm>

#include "shared/store/data_folder.h"

namespace redoubt {

// The file's length is followed here, so that a write in place costs no system call.
class SparingDisk::SparingFile : public File {
 public:
  SparingFile(SparingDisk& disk, std::unique_ptr<File> file)
      : disk_(disk), file_(std::move(file)), length_(file_->Size()) {}

  void WriteAt(std::uint64_t offset, std::string_view bytes) override {
    if (const std::uint64_t end = offset + bytes.size(), length = length_; end > length) {
      disk_.Grow(end - std::max(offset, length));
      length_ = end;
    }
    file_->WriteAt(offset, bytes);
  }
  void Truncate(std::uint64_t size) override { file_->Truncate(length_ = size); }
  std::size_t ReadAt(std::uint64_t offset, std::span<char> out) override {
    return file_->ReadAt(offset, out);
  }
  std::uint64_t Size() override { return file_->Size(); }
  void Sync() override { file_->Sync(); }
  void StartSync() override { file_->StartSync(); }

 private:
  SparingDisk& disk_;
  const std::unique_ptr<File> file_;
  std::atomic<std::uint64_t> length_;
};

std::uint64_t DiskSpace::reserve() const {
  // Alone on its disk, it needs only room for the control file.
  if (!shared) return std::min(size / 8, kMiB);
  // A writer that outruns capture lengthens the -wal, and goes on doing so until the daemon has let go.
  return std::min(size / 8, std::clamp(size / 16, 8 * kMiB, 256 * kMiB)) +
         std::min({wal_bytes, size / 8, kGiB});
}

SparingDisk::SparingDisk(Path data_dir, Path wal)
    : LayeredDisk(RealFileSystem()), data_dir_(std::move(data_dir)), wal_(std::move(wal)) {}

DiskSpace SparingDisk::Measure() const {
  std::error_code unknown;
  Path folder = data_dir_;  // Until it has been made, the nearest one above it.
  while (!std::filesystem::exists(folder, unknown) && folder.has_relative_path())
    folder = folder.parent_path();
  const std::filesystem::space_info space = std::filesystem::space(folder, unknown);
  if (unknown) return {};
  struct stat own{};
  struct stat other{};
  const bool apart = ::stat(folder.c_str(), &own) == 0 && ::stat(wal_.parent_path().c_str(), &other) == 0 &&
                     own.st_dev != other.st_dev;
  const std::uintmax_t wal_bytes = std::filesystem::file_size(wal_, unknown);
  return {space.capacity, space.available, !apart, unknown ? 0 : wal_bytes};
}

void SparingDisk::RequireRoom(std::uint64_t bytes) const {
  const DiskSpace space = Measure();
  if (space.size == 0 || space.free >= bytes + space.reserve() / (borrowing_ ? 2 : 1)) return;
  // The words hold no changing figure, since each new wording of a problem is logged.
  throw Error(Fault::kFailed,
              fmt::format("the disk under {} has too little space, and redoubt leaves the rest to others",
                          data_dir_.native()),
              "free some, or enlarge the disk");
}

void SparingDisk::AlertAfter(std::uint64_t bytes) {
  until_alert_ = static_cast<std::int64_t>(std::min<std::uint64_t>(bytes, INT64_MAX));
}

void SparingDisk::Grow(std::uint64_t bytes) {
  constexpr std::int64_t kMeasureEvery = 128 * kKiB;
  const auto count = static_cast<std::int64_t>(bytes);
  if (const std::int64_t left = until_alert_.fetch_sub(count); left > 0 && left <= count) alerts_.Notify();
  if (until_measuring_.fetch_sub(count) > count) return;
  RequireRoom(bytes);
  until_measuring_ = kMeasureEvery;
}

void SparingDisk::MakeFolder(const Path& folder) {
  if (folder != data_dir_ && !Exists(data_dir_))
    throw Error(Fault::kFailed, fmt::format("{} was deleted or moved while in use", data_dir_.native()),
                "put it back");
  inner_.MakeFolder(folder);
}

std::unique_ptr<File> SparingDisk::Open(const Path& file, OpenMode mode) {
  std::unique_ptr<File> opened = inner_.Open(file, mode);
  if (mode == OpenMode::kRead) return opened;
  const DataFolder folder{this, data_dir_};
  const std::array roomy{folder.log().path, folder.snapshots().path, folder.scratch(), folder.history(),
                         folder.diverged()};
  const bool bulky =
      file != folder.log().FlushMarkPath() && std::ranges::any_of(roomy, [&](const Path& inner) {
        return file.native().starts_with((inner / "").native());
      });
  return bulky ? std::make_unique<SparingFile>(*this, std::move(opened)) : std::move(opened);
}

}  // namespace redoubt
