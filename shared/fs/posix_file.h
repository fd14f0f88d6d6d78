#pragma once

#include <optional>

#include "shared/base/clock.h"
#include "shared/fs/file_system.h"

namespace redoubt {

// Tells one file from another that took its name. Inodes are reused, hence the birth time.
struct FileIdentity {
  std::uint64_t inode = 0;
  std::uint64_t birth_nanoseconds = 0;
  friend bool operator==(const FileIdentity&, const FileIdentity&) = default;
};

// Nothing if the file is missing.
std::optional<FileIdentity> IdentifyFile(const Path& path);

// What any write to a file changes.
struct FileStamp {
  FileIdentity identity;
  std::uint64_t size = 0, modified_nanoseconds = 0;

  WallTime modified() const { return WallTime(Duration(modified_nanoseconds / 1000)); }
  friend bool operator==(const FileStamp&, const FileStamp&) = default;
};

// Nothing if the file is missing.
std::optional<FileStamp> StampFile(const Path& path);

// An open descriptor, closed on exec.
class PosixFile : public File {
 public:
  PosixFile(Path path, int flags, unsigned mode = 0600);
  PosixFile(const PosixFile&) = delete;
  PosixFile& operator=(const PosixFile&) = delete;
  ~PosixFile() override;

  std::size_t ReadAt(std::uint64_t offset, std::span<char> out) override;
  void WriteAt(std::uint64_t offset, std::string_view bytes) override;
  void Truncate(std::uint64_t size) override;
  std::uint64_t Size() override;
  void Sync() override;
  void StartSync() override;

  // flock(2) with LOCK_SH or LOCK_EX; false if LOCK_NB is set and it is taken. Closing releases it.
  bool Lock(int operation);
  // A lock of this descriptor's own, F_RDLCK, F_WRLCK or F_UNLCK; false if another is in the way.
  bool LockBytes(short type, std::uint64_t start, std::uint64_t count);
  // The process that has a lock there, if any but this descriptor has. 0 or -1 if it cannot be named.
  std::optional<int> HolderOfBytes(std::uint64_t start, std::uint64_t count) const;

  FileIdentity Identity() const;
  FileStamp Stamp() const;
  // Unlike the time in its stamp, no program can set this one back.
  std::uint64_t ChangedNanoseconds() const;
  std::uint32_t LinkCount() const;

  int fd() const { return fd_; }
  const Path& path() const { return path_; }

 private:
  Path path_;
  int fd_;
};

}  // namespace redoubt
