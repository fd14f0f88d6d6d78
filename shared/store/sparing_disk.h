#pragma once

#include <atomic>

#include "shared/base/broadcast.h"
#include "shared/fs/layered_disk.h"

namespace redoubt {

struct DiskSpace {
  std::uint64_t size = 0;  // 0 if the file system does not say.
  std::uint64_t free = 0;
  bool shared = true;  // The database is on it too.
  std::uint64_t wal_bytes = 0;

  // What redoubt leaves to others, even if it must then stop logging.
  std::uint64_t reserve() const;
};

// The real file system, on which a data directory's log, snapshots and scratch files cannot grow into the
// disk's reserve. Thread-safe.
class SparingDisk : public LayeredDisk {
 public:
  SparingDisk(Path data_dir, Path wal);

  DiskSpace Measure() const;
  // Throws if writing this much would take from the reserve.
  void RequireRoom(std::uint64_t bytes) const;
  // Lends half of the reserve, to work that will free more than it takes.
  void Borrow(bool borrowing) { borrowing_ = borrowing; }

  // Has the listeners told, on the writer's thread, once the files have grown by this much more.
  void AlertAfter(std::uint64_t bytes);
  [[nodiscard]] Subscription OnAlert(Waker listener) { return alerts_.Subscribe(std::move(listener)); }

  std::unique_ptr<File> Open(const Path& file, OpenMode mode) override;
  // Throws if the data directory has gone: a new, empty one would hide that, and be in the way of its return.
  void MakeFolder(const Path& folder) override;

 private:
  class SparingFile;

  void Grow(std::uint64_t bytes);

  const Path data_dir_, wal_;
  std::atomic<bool> borrowing_ = false;
  std::atomic<std::int64_t> until_measuring_ = 0, until_alert_ = 0;
  Broadcast alerts_;
};

}  // namespace redoubt
