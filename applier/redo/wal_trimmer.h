#pragma once

#include <future>

#include "shared/base/task.h"
#include "shared/sqlite/wal_publisher.h"

namespace redoubt {

// Keeps a standby's -wal short. Backfilling scattered pages can take a tenth of a second, so that runs beside
// redo, in ever shorter rounds, and only the last few frames and the restart hold it up.
class WalTrimmer {
 public:
  // `flush_log` runs before each checkpoint, which makes durable what may have been applied ahead of the
  // log's flush. `round_over` and `on_error` are called on another thread.
  WalTrimmer(WalPublisher& publisher, Callback flush_log, Waker round_over, ErrorHandler on_error);
  ~WalTrimmer() { AwaitRound(); }

  // Only between batches. With `idle` set it empties a -wal of any length, and tells whether it has.
  bool Tend(bool idle);
  // Readers that overlap never all see the last commit, unless redo pauses for them. While this is true it
  // should, and ask again soon.
  bool AwaitsReaders();
  void AwaitRound();

 private:
  void StartRound();
  void Restart();

  WalPublisher& publisher_;
  const Callback flush_log_;
  const Waker round_over_;
  const ErrorHandler on_error_;
  std::uint64_t due_at_bytes_;
  int rounds_ = 0;
  Instant pause_until_;
  std::optional<FrameNumber> stuck_at_;  // How far backfill had come when a pause was in vain.
  std::future<void> round_;
};

}  // namespace redoubt
