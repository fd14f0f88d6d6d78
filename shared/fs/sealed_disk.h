#pragma once

#include <functional>

#include "shared/fs/layered_disk.h"
#include "shared/fs/sealed_file.h"

namespace redoubt {

// A file system on which some files are encrypted, as sealed_file.h says. Those that it makes get the first
// key, if there is one. It reads plain ones too, but with a key it writes to none. Opening a file whose key
// it lacks throws Fault::kRefused. Thread-safe.
class SealedDisk : public LayeredDisk {
 public:
  // Whether a path is one of those files.
  using Scope = std::function<bool(const Path&)>;

  SealedDisk(FileSystem& inner, KeyRing ring, Scope scope)
      : LayeredDisk(inner), ring_(std::move(ring)), scope_(std::move(scope)) {}

  bool has_key() const { return !ring_.keys().empty(); }
  const KeyRing& ring() const { return ring_; }
  // How often a sector that fails its tag has been read.
  std::uint64_t failures() const { return *failures_; }
  bool Covers(const Path& file) const { return scope_(file); }
  // Whether a file is as this would make it now. Throws as Open does.
  bool IsCurrent(const Path& file);

  std::unique_ptr<File> Open(const Path& file, OpenMode mode) override;

 private:
  std::unique_ptr<File> Create(const Path& file);
  const KeyRing::Key& RequireKey(std::uint64_t id, const Path& file) const;

  const KeyRing ring_;
  const Scope scope_;
  const SharedCount failures_ = std::make_shared<std::atomic<std::uint64_t>>();
};

// Whether `fs` encrypts, for work that must write around it.
bool Encrypts(const FileSystem& fs);

}  // namespace redoubt
