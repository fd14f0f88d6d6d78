#pragma once

#include "shared/base/task.h"
#include "shared/fs/file_system.h"

namespace redoubt {

// Calls back after writes to a file, for as long as it lives. One thread serves all watches.
// A file may have one watch at a time.
class FileWatch {
 public:
  FileWatch(const Path& file, Waker on_write);
  FileWatch(const FileWatch&) = delete;
  FileWatch& operator=(const FileWatch&) = delete;
  ~FileWatch();

 private:
  int id_;
};

}  // namespace redoubt
