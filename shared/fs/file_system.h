// The seam through which redoubt reaches its own files, so that tests can cut the power at any call.
// Every failure is thrown. New files and folders are readable by their owner alone. Root gives them
// to the owner of the folder that they are in.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace redoubt {

using Path = std::filesystem::path;

// Calls may come from several threads at once.
class File {
 public:
  virtual ~File() = default;
  // Fills less than `out` only at the end of the file.
  virtual std::size_t ReadAt(std::uint64_t offset, std::span<char> out) = 0;
  virtual void WriteAt(std::uint64_t offset, std::string_view bytes) = 0;
  virtual void Truncate(std::uint64_t size) = 0;
  virtual std::uint64_t Size() = 0;
  // After a failure, what was written since the last success must be taken as lost.
  virtual void Sync() = 0;
  // Starts writing dirty pages out, so that a later Sync has less to wait for.
  virtual void StartSync() {}
};

enum class OpenMode {
  kRead,
  kWrite,   // The file must exist.
  kCreate,  // An existing file is emptied.
};

enum class LockMode { kShared, kExclusive };

class FileSystem {
 public:
  virtual ~FileSystem() = default;
  virtual std::unique_ptr<File> Open(const Path& file, OpenMode mode) = 0;
  virtual bool Exists(const Path& path) = 0;
  // Names in byte order; none if the folder is missing.
  virtual std::vector<std::string> List(const Path& folder) = 0;
  // Makes missing parents too, and syncs what it makes.
  virtual void MakeFolder(const Path& folder) = 0;
  virtual void Rename(const Path& from, const Path& to) = 0;
  // Removes a file or a whole folder, if it is there.
  virtual void Remove(const Path& path) = 0;
  // A new, renamed or removed name is durable only after this.
  virtual void SyncFolder(const Path& folder) = 0;
  // Locks a folder against other processes until the result is dropped; null if it is taken.
  virtual std::unique_ptr<File> TryLock(const Path& folder, LockMode mode) = 0;
};

FileSystem& RealFileSystem();

// A file that appears whole or not at all. It is written as "<path>.partial", which goes if it is dropped.
class PendingFile {
 public:
  static constexpr std::string_view kSuffix = ".partial";

  // With OpenMode::kWrite it goes on with one that was kept.
  PendingFile(FileSystem& fs, Path path, OpenMode mode = OpenMode::kCreate);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  File& file() { return *file_; }
  const Path& partial_path() const { return partial_; }
  void Append(std::string_view bytes);
  // Durably replaces `path`.
  void Commit() { CommitAs(path_); }
  // The same, for a name in that folder which was not known at the start.
  void CommitAs(const Path& path);
  // Makes it durable under its partial name, where it then stays.
  void Keep();

 private:
  FileSystem& fs_;
  Path path_, partial_;
  std::unique_ptr<File> file_;
  std::uint64_t size_ = 0;
  bool stays_ = false;
};

// A new file in `folder` that no one else can open, and that goes when it is dropped.
std::unique_ptr<File> OpenNamelessFile(FileSystem& fs, const Path& folder);

// Up to `count` bytes from `offset`.
std::string ReadBytes(File& file, std::uint64_t offset, std::size_t count);
void WriteFileAtomically(FileSystem& fs, const Path& path, std::string_view bytes);
void CopyContents(File& from, PendingFile& to);

}  // namespace redoubt
