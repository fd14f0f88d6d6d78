#pragma once

#include <optional>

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
  FileIdentity Identity() const;

  int fd() const { return fd_; }
  const Path& path() const { return path_; }

 private:
  Path path_;
  int fd_;
};

}  // namespace redoubt
