#pragma once

#include "shared/fs/file_system.h"

namespace redoubt {

// A file system that opens files in its own way, and leaves the rest to the one below it.
class LayeredDisk : public FileSystem {
 public:
  bool Exists(const Path& path) override { return inner_.Exists(path); }
  std::vector<std::string> List(const Path& folder) override { return inner_.List(folder); }
  void MakeFolder(const Path& folder) override { inner_.MakeFolder(folder); }
  void Rename(const Path& from, const Path& to) override { inner_.Rename(from, to); }
  void Remove(const Path& path) override { inner_.Remove(path); }
  void SyncFolder(const Path& folder) override { inner_.SyncFolder(folder); }
  std::unique_ptr<File> TryLock(const Path& folder, LockMode mode) override {
    return inner_.TryLock(folder, mode);
  }

 protected:
  explicit LayeredDisk(FileSystem& inner) : inner_(inner) {}

  FileSystem& inner_;
};

}  // namespace redoubt
