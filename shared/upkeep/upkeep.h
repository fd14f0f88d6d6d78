#pragma once

#include "shared/snapshot/scan.h"
#include "shared/store/retention.h"
#include "shared/upkeep/inspection.h"

namespace redoubt {

// The background work of a primary or a standby: checkpoints, retention, snapshots and inspections.
class Upkeep {
 public:
  struct Context {
    Workspace work;
    Neighbours& neighbours;
    Suspicions& suspicions;
    // Adds the log up to a commit to the history of tables.
    std::function<void(const std::shared_ptr<Log>&, const Commit&, const Progress&)> record_tables;
    ErrorHandler fail;  // Ends the role, which then recovers as after a crash.
  };

  // `shown` gives the database's latest commit. A standby passes its -wal, which it syncs at each checkpoint.
  // A primary passes `seal`, which starts a new segment if it may write.
  Upkeep(const Context& context, LiveDatabase& database, std::shared_ptr<Log> log,
         std::function<Commit()> shown, File* standby_wal = nullptr, Callback seal = {});
  ~Upkeep() { Quiet(); }

  // Interrupts the work, and waits for it. None starts afterwards.
  void Quiet();

 private:
  void DoChores();
  SnapshotNeed AskForSnapshot(const Commit& shown);
  void TakeSnapshotIfDue();
  void RecordTables();
  void InspectIfDue();
  // Sleeps so that the work takes a small share of the time, unless damage is suspected.
  Progress Slowly();
  Progress Interruptible(Progress progress) const;

  const Context context_;
  const Workspace& work_ = context_.work;
  LiveDatabase& database_;
  const std::shared_ptr<Log> log_;
  const std::function<Commit()> shown_;
  File* const standby_wal_;
  const Callback seal_;
  const RetentionPolicy policy_;

  std::atomic<bool> quiet_ = false, snapshot_wanted_ = false, suspicious_ = false;
  std::atomic<std::uint64_t> room_ = UINT64_MAX;
  std::pair<Lsa, bool> unsealed_changes_;  // The last commit that was looked at, and the answer.
  Lsa tables_recorded_;
  Store::Pin unrecorded_;  // The log that the history of tables has yet to take in.
  Instant next_snapshot_try_, last_inspection_ = Instant::min();
  Task snapshots_, inspections_, chores_;
  Subscription flushes_, growth_, alarms_;
};

}  // namespace redoubt
