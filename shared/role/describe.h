#pragma once

#include "shared/base/guarded.h"
#include "shared/shipping/stamp.h"
#include "shared/store/store.h"

namespace redoubt {

namespace v1 {
class StorageStatus;
}

// What a node lacks, as the age of the oldest such commit. Each includes the one before.
struct Backlog {
  Duration uncaptured{}, unshipped{}, unapplied{};
  std::uint64_t unshipped_bytes = 0, unapplied_bytes = 0;
};

// When the record at `lsa` was logged, by the clock that now shows `now`. That is `logged`, unless the clock
// has been set since.
WallTime TrueTime(const Store& store, Lsa lsa, WallTime logged, WallTime now);

// Tells how long commits have been waiting. The status is taken each second, so it remembers where it has
// searched. Thread-safe.
class CommitAges {
 public:
  explicit CommitAges(const Store& store) : store_(store) {}

  // Of the first commit after `lsa`, or 0 if there is none. `now` is by the primary's clock.
  Duration After(const LogState& state, Lsa lsa, WallTime now) const;

 private:
  struct Found {
    std::uint64_t epoch_id = 0;
    Lsa from;
    Commit commit;
  };

  const Store& store_;
  mutable Guarded<std::vector<Found>> found_;
};

// Sets the lag of a DatabaseStatus or a FollowerStatus.
void DescribeLag(const Backlog& backlog, auto& status) {
  const Duration unshipped = std::max(backlog.unshipped, backlog.uncaptured);
  const Duration whole = std::max(backlog.unapplied, unshipped);
  status.set_lag_seconds(Seconds(whole));
  status.set_lag_bytes(backlog.unshipped_bytes + backlog.unapplied_bytes);
  auto& lag = *status.mutable_lag();
  lag.set_capture_seconds(Seconds(backlog.uncaptured));
  lag.set_shipping_seconds(Seconds(unshipped - backlog.uncaptured));
  lag.set_applying_seconds(Seconds(whole - unshipped));
  lag.set_shipping_bytes(backlog.unshipped_bytes);
  lag.set_applying_bytes(backlog.unapplied_bytes);
}

// The space that a database and its data directory take, but for the log and the snapshots. With `brief`,
// only that of the -wal.
void DescribeDisk(const Path& database, const Path& data_dir, bool brief, v1::StorageStatus& storage);

}  // namespace redoubt
