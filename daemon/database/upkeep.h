#pragma once

#include "daemon/database/site.h"
#include "shared/snapshot/scan.h"
#include "shared/store/retention.h"

namespace redoubt {

// The background work of a primary or a standby: checkpoints, retention, snapshots and inspections.
class Upkeep {
 public:
  // `shown` gives the database's latest commit. A standby passes its -wal, which it syncs at each checkpoint.
  Upkeep(Site& site, LiveDatabase& database, std::shared_ptr<Log> log, std::function<Commit()> shown,
         File* standby_wal = nullptr);
  ~Upkeep() { Quiet(); }

  // Interrupts the work, and waits for it. None starts afterwards.
  void Quiet();

 private:
  void DoChores();
  void ExpireHistory();
  void TakeSnapshotIfDue();
  void InspectIfDue();
  // Sleeps so that the work takes a small share of the time, unless damage is suspected.
  Progress Slowly();
  Progress Interruptible(Progress progress) const;

  Site& site_;
  LiveDatabase& database_;
  const std::shared_ptr<Log> log_;
  const std::function<Commit()> shown_;
  File* const standby_wal_;
  const RetentionPolicy policy_;

  std::atomic<bool> quiet_ = false, snapshot_wanted_ = false, suspicious_ = false;
  Instant next_snapshot_try_, last_inspection_ = Instant::min(), next_expiry_;
  Task snapshots_, inspections_, chores_;
  Subscription flushes_, suspicions_;
};

}  // namespace redoubt
