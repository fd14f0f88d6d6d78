#pragma once

#include "applier/redo/redo_pool.h"
#include "applier/redo/wal_trimmer.h"
#include "shared/log/transaction_reader.h"
#include "shared/monitor/lag_meter.h"
#include "shared/snapshot/scan.h"
#include "shared/sqlite/wal_publisher.h"

namespace redoubt {

struct ApplierOptions {
  unsigned workers = 2;
  Duration delay{};
  ErrorHandler on_error;  // Fault::kNotKept if it meets a commit that only a new snapshot leads to.
  std::function<Duration(Lsa)> age;  // Of the commit that ends there. A delay needs it.
  // Commits that begin by here are shown one by one, so that one which fails takes no other with it.
  Lsa singly_until;
  PageChecksums* checksums = nullptr;  // Kept current, if given.
  std::function<void(std::span<const TimedCommit>)> on_shown = [](auto) {};
};

struct AppliedState {
  Commit commit;  // What readers see.
  Lsa position;   // No commit before this is unapplied; it also moves over heartbeats.
  Lsa min_unapplied, dispatched;
  std::uint64_t commits = 0;
};

// A standby's dispatcher: it follows the offered log, feeds the redo pool and publishes. Thread-safe.
class Applier : public LiveDatabase {
 public:
  // The database shows `shown`. The publisher must outlive this, and is not to be used meanwhile.
  Applier(std::shared_ptr<Log> log, WalPublisher& publisher, const Commit& shown, ApplierOptions options);
  ~Applier() override { Stop(); }

  // Applies what the log has, on this thread unless the applier is at work already.
  void ApplyHere() { task_.RunHere(); }
  // For a caller with more urgent work. Commits that come close together are then applied together.
  void ApplySoon();
  void SetDelay(Duration delay);
  // While set, redo never pauses for readers to let the -wal restart.
  void SetUrgent(bool urgent) { urgent_ = urgent; }

  // The log is about to reach this far. While it is far from there, fewer and larger batches are published.
  void Expect(Lsa end) { expected_ = end; }
  // Applies no more. A batch that is under way may be dropped, and then the publisher is spent.
  void Stop();

  AppliedState state() const;
  std::vector<RedoWorkerStatistics> statistics() const { return pool_.Statistics(); }
  [[nodiscard]] Subscription OnApply(Callback listener) { return applies_.Subscribe(std::move(listener)); }

  void ReadRun(std::size_t bytes, PageRun& run) override;
  void FlushLog() override { log_->Flush(); }

 private:
  void Step();
  // True if it stopped before the end of the log.
  bool ApplyBatch();
  const Commit* NextDue(Lsa limit);
  // Moves `limit` on, if more log is on its way and comes by `deadline`.
  bool AwaitMoreLog(Lsa& limit, Instant deadline);
  void Dispatch(const Commit& commit, const Commit& previous);
  void TendWal();

  const std::shared_ptr<Log> log_;
  WalPublisher& publisher_;
  const std::function<Duration(Lsa)> age_;
  std::atomic<Duration> delay_;
  const Lsa singly_until_;
  PageChecksums* const checksums_;
  const std::function<void(std::span<const TimedCommit>)> on_shown_;
  std::atomic<bool> stopping_ = false, urgent_ = false;

  std::mutex database_mutex_;  // Held for each batch.
  std::atomic<int> scans_waiting_ = 0;
  bool spent_ = false;  // A batch failed halfway.
  RedoPool pool_;
  TransactionReader reader_;
  const Commit* next_ = nullptr;  // Read, but not yet due.
  std::atomic<Instant> last_batch_{};

  mutable std::mutex state_mutex_;
  AppliedState state_;
  std::atomic<Lsa> dispatched_, expected_{};
  Broadcast applies_;
  Task task_;
  WalTrimmer trimmer_;
};

}  // namespace redoubt
