#include "shared/fs/file_system.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>

#include "shared/base/error.h"
#include "shared/base/random.h"
#include "shared/base/units.h"
#include "shared/fs/access.h"

namespace redoubt {
namespace {

void ThrowIfFailed(const std::error_code& code, std::string_view action, const Path& path) {
  if (!code) return;
  errno = code.value();
  throw SystemError(action, path.native());
}

class PosixFileSystem : public FileSystem {
 public:
  std::unique_ptr<File> Open(const Path& file, OpenMode mode) override {
    if (mode == OpenMode::kRead) return std::make_unique<PosixFile>(file, O_RDONLY);
    if (mode == OpenMode::kWrite) return std::make_unique<PosixFile>(file, O_RDWR);
    auto created = std::make_unique<PosixFile>(file, O_RDWR | O_CREAT | O_TRUNC | O_NOFOLLOW);
    HandOver(*created, file.parent_path());
    return created;
  }

  bool Exists(const Path& path) override {
    std::error_code code;
    const bool exists = std::filesystem::exists(path, code);
    ThrowIfFailed(code, "look for", path);
    return exists;
  }

  std::vector<std::string> List(const Path& folder) override {
    std::vector<std::string> names;
    std::error_code code;
    for (const auto& entry : std::filesystem::directory_iterator(folder, code)) {
      names.push_back(entry.path().filename());
    }
    if (code != std::errc::no_such_file_or_directory) ThrowIfFailed(code, "list", folder);
    std::sort(names.begin(), names.end());
    return names;
  }

  void MakeFolder(const Path& folder) override {
    if (folder.empty() || Exists(folder)) return;
    MakeFolder(folder.parent_path());
    if (::mkdir(folder.c_str(), 0700) == 0) {
      HandOver(PosixFile(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW), folder.parent_path());
    } else if (errno != EEXIST) {
      throw SystemError("create", folder.native());
    }
    SyncFolder(folder.parent_path());
  }

  void Rename(const Path& from, const Path& to) override {
    if (::rename(from.c_str(), to.c_str()) != 0) throw SystemError("rename", from.native());
  }

  void Remove(const Path& path) override {
    std::error_code code;
    std::filesystem::remove_all(path, code);
    ThrowIfFailed(code, "remove", path);
  }

  void SyncFolder(const Path& folder) override {
    PosixFile(folder.empty() ? "." : folder, O_RDONLY | O_DIRECTORY).Sync();
  }

  std::unique_ptr<File> TryLock(const Path& folder, LockMode mode) override {
    auto file = std::make_unique<PosixFile>(folder, O_RDONLY | O_DIRECTORY);
    if (!file->Lock(LOCK_NB | (mode == LockMode::kShared ? LOCK_SH : LOCK_EX))) return nullptr;
    return file;
  }
};

}  // namespace

FileSystem& RealFileSystem() {
  static auto* const fs = new PosixFileSystem;
  return *fs;
}

PendingFile::PendingFile(FileSystem& fs, Path path, OpenMode mode)
    : fs_(fs),
      path_(std::move(path)),
      partial_(path_.native() + std::string(kSuffix)),
      file_(fs.Open(partial_, mode)) {}

PendingFile::~PendingFile() {
  if (stays_) return;
  try {
    fs_.Remove(partial_);
  } catch (const Error&) {
    // The failure that led here is the one to report; the next start removes the file.
  }
}

void PendingFile::Append(std::string_view bytes) {
  constexpr std::uint64_t kWriteBehind = 8 * kMiB;
  file_->WriteAt(size_, bytes);
  if ((size_ + bytes.size()) / kWriteBehind != size_ / kWriteBehind) file_->StartSync();
  size_ += bytes.size();
}

void PendingFile::CommitAs(const Path& path) {
  file_->Sync();
  fs_.Rename(partial_, path);
  stays_ = true;
  fs_.SyncFolder(path_.parent_path());
}

void PendingFile::Keep() {
  file_->Sync();
  fs_.SyncFolder(path_.parent_path());
  stays_ = true;
}

std::unique_ptr<File> OpenNamelessFile(FileSystem& fs, const Path& folder) {
  fs.MakeFolder(folder);
  const Path path = folder / fmt::format("redoubt-{:x}", RandomId());
  std::unique_ptr<File> file = fs.Open(path, OpenMode::kCreate);
  fs.Remove(path);
  return file;
}

std::string ReadBytes(File& file, std::uint64_t offset, std::size_t count) {
  std::string bytes(count, '\0');
  bytes.resize(file.ReadAt(offset, bytes));
  return bytes;
}

void WriteFileAtomically(FileSystem& fs, const Path& path, std::string_view bytes) {
  PendingFile pending(fs, path);
  pending.Append(bytes);
  pending.Commit();
}

void CopyContents(File& from, PendingFile& to) {
  for (std::uint64_t offset = 0;; offset += kMiB) {
    const std::string bytes = ReadBytes(from, offset, kMiB);
    if (bytes.empty()) return;
    to.Append(bytes);
  }
}

}  // namespace redoubt
