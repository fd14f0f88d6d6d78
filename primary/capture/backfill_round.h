#pragma once

#include <atomic>
#include <condition_variable>
#include <optional>

#include "primary/capture/backfill_gate.h"
#include "primary/capture/backfill_planner.h"
#include "shared/sqlite/database_file.h"

namespace redoubt {

// Shares read slot 0 for as long as it lives, but for one checkpoint in each round. A round runs beside
// capture. All methods are for the thread that owns the tail.
class BackfillRound {
 public:
  struct Hooks {
    Callback flush_log;
    Waker ended;
    ErrorHandler on_error;
  };

  BackfillRound(DatabaseFile& database, const ReadSlots& slots, BackfillGate& gate, Hooks hooks);
  ~BackfillRound();

  // While the application waits, the checkpoint does not wait for the log's flush. A power cut just then may
  // leave the file ahead of the log, and the next start logs the difference as one commit.
  enum class Haste { kNone, kAwaited };
  // All up to the mark must be captured and offered, and no round running.
  void Start(Haste haste);
  // False if a round is still running at the deadline.
  bool Await(Instant deadline);
  // Once for each round that has ended, unless another was started first.
  std::optional<RoundOutcome> Reap();
  bool unreaped() const { return unreaped_; }

 private:
  void Run();
  bool LetCheckpointThrough(FrameNumber target);

  DatabaseFile& database_;
  WalIndex& index_;
  const ReadSlots& slots_;
  BackfillGate& gate_;
  const Hooks hooks_;
  bool unreaped_ = false;
  std::atomic<bool> stopping_ = false;

  std::mutex mutex_;
  std::condition_variable over_;
  bool running_ = false;
  std::atomic<Haste> haste_ = Haste::kNone;
  RoundOutcome outcome_;
  Task task_;
};

}  // namespace redoubt
