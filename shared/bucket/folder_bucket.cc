#include <map>

#include "shared/base/random.h"
#include "shared/base/units.h"
#include "shared/bucket/bucket.h"
#include "shared/fs/posix_file.h"

namespace redoubt {
namespace {

class FolderBucket final : public Bucket {
 public:
  explicit FolderBucket(Path root) : root_(std::move(root)) {}

  std::vector<std::string> Folders(const std::string& start) override {
    RequireRoot();
    std::vector<std::string> names = fs_.List(root_);
    std::erase_if(names, [&](const std::string& name) { return !name.starts_with(start); });
    return names;
  }

  // A folder is read in no order, so one pass could miss both an object and its replacement.
  std::vector<ListedObject> List(const std::string& folder) override {
    RequireRoot();
    std::map<std::string, std::uint64_t> sizes;
    for (int pass = 0; pass < 2; ++pass) {
      for (const std::string& name : fs_.List(root_ / folder)) {
        if (sizes.contains(name) || name.ends_with(PendingFile::kSuffix)) continue;
        if (const auto stamp = StampFile(root_ / folder / name)) sizes[name] = stamp->size;
      }
    }
    std::vector<ListedObject> objects;
    objects.reserve(sizes.size());
    for (const auto& [name, bytes] : sizes) objects.push_back({name, bytes});
    return objects;
  }

  std::optional<std::string> Get(const std::string& folder, const std::string& name) override {
    const Path path = root_ / folder / name;
    try {
      const auto file = fs_.Open(path, OpenMode::kRead);
      return ReadBytes(*file, 0, std::min<std::uint64_t>(file->Size(), kObjectBytesMax));
    } catch (const Error&) {
      RequireRoot();
      if (fs_.Exists(path)) throw;
      return std::nullopt;
    }
  }

  void Put(const std::string& folder, const std::string& name, std::string_view bytes) override {
    RequireRoot();
    RequireRoom(bytes.size());
    fs_.MakeFolder(root_ / folder);
    const Path draft = root_ / folder / fmt::format("{:x}", RandomId());
    try {
      PendingFile file(fs_, draft);
      file.Append(bytes);
      file.CommitAs(root_ / folder / name);
    } catch (const Error& error) {
      // Each new wording of a problem is logged, so the draft's name is left out.
      const std::string_view text = error.what();
      throw Error(Fault::kFailed, fmt::format("cannot write to {}{}", root_.native(),
                                              text.substr(std::min(text.rfind(": "), text.size()))));
    }
  }

  void Remove(const std::string& folder, std::span<const std::string> names) override {
    for (const std::string& name : names) fs_.Remove(root_ / folder / name);
    // A writer that was killed leaves its draft.
    for (const std::string& name : fs_.List(root_ / folder)) {
      if (!name.ends_with(PendingFile::kSuffix)) continue;
      const auto stamp = StampFile(root_ / folder / name);
      if (stamp && stamp->modified() < WallNow() - 24h) fs_.Remove(root_ / folder / name);
    }
  }

 private:
  // The application may be on this disk too.
  void RequireRoom(std::uint64_t bytes) const {
    std::error_code unknown;
    const std::filesystem::space_info space = std::filesystem::space(root_, unknown);
    if (unknown || space.capacity == 0 ||
        space.available >= bytes + std::min<std::uint64_t>(space.capacity / 4, kGiB))
      return;
    throw Error(Fault::kFailed,
                fmt::format("the disk under {} has too little space, and redoubt leaves the rest to others",
                            root_.native()),
                "free some, or enlarge the disk");
  }

  // A disk that is not mounted must not pass for an empty archive.
  void RequireRoot() const {
    if (std::error_code unknown; std::filesystem::is_directory(root_, unknown)) return;
    throw Error(Fault::kRefused, fmt::format("there is no folder {}", root_.native()),
                "check the path, mount its disk, or make the folder for a new archive");
  }

  FileSystem& fs_ = RealFileSystem();
  const Path root_;
};

}  // namespace

std::unique_ptr<Bucket> OpenFolderBucket(const Path& root) { return std::make_unique<FolderBucket>(root); }

}  // namespace redoubt
