#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "wal_layout.h"

namespace redoubt::guard {

// The database, -wal and -shm that a connection has open. The daemon opens them by name, so it sees the
// connection's commits only while the names lead to the same files.
class OpenFiles {
 public:
  explicit OpenFiles(const std::string& database);

  const std::string& wal_path() const { return wal_.path; }

  // Call it once the -wal and -shm are open.
  void NoteWal();
  bool InPlace() const;
  // Whether the -wal, as found by name, has the frame with which `header` ends.
  bool WalHolds(const IndexHeader& header) const;

 private:
  struct Name {
    std::string path;
    std::optional<ino_t> inode{};  // Known once the connection has the file open, which keeps it from reuse.
  };

  Name database_, wal_, index_;
};

// Zero if there is no such file.
ino_t InodeAt(const std::string& path);

}  // namespace redoubt::guard
