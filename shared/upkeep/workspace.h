#pragma once

#include "shared/base/cancellation.h"
#include "shared/base/units.h"
#include "shared/store/file_trust.h"
#include "shared/store/sparing_disk.h"
#include "shared/store/store.h"
#include "shared/upkeep/journal.h"

namespace redoubt {

// Where one database and its history are, and how they are kept.
struct StorageOptions {
  std::string name;  // The file's stem unless given.
  Path path;         // Absolute, with links resolved.
  Path data_dir;     // "<path>-redoubt" unless given.
  Path log_key;      // Empty unless given.
  unsigned redo_workers = 2;
  Duration retain = 72h;
  std::uint64_t max_log_size = 0;  // Zero unless given.
  std::uint64_t segment_size = 16 * kMiB;
  Duration verify_every = 24h;

  friend bool operator==(const StorageOptions&, const StorageOptions&) = default;
};

// What a piece of work needs of an open data directory. It owns none of that, and is cheap to copy.
struct Workspace {
  const StorageOptions& options;
  Store& store;
  SparingDisk& disk;
  Journal& journal;
  std::shared_ptr<Cancellation> cancellation;  // Tells the work to stop.

  FileTrust trust() const { return FileTrust(store.folder()); }
  std::uint64_t page_cache() const { return PageCacheMark(options.data_dir, options.path.parent_path()); }
  // Shows in `status` and the daemon's log, and throws once the work is cancelled.
  Progress progress() const {
    return [&meter = journal.meter(), stop = cancellation](std::string_view what, std::uint64_t done,
                                                           std::uint64_t total) {
      stop->ThrowIfCancelled();
      meter.Report(what, done, total);
    };
  }
};

}  // namespace redoubt
