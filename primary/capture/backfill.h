// Decides when the -wal may be copied into the database file, which destroys the old images of its pages.
//
// At rest it shares read slot 0. That stops all backfill, yet lets a fully backfilled WAL restart.
//
// A *round* takes a read mark, captures up to it, flushes the log, and only then gives up slot 0 for one
// checkpoint. The mark keeps every process's checkpoint behind what is captured, and the WAL from restarting
// under it. Capture goes on meanwhile.
//
// A writer that never pauses is always ahead of the last round, so its WAL would never restart. Then a round
// is *gated*: see read_slots.h. A writer that outruns capture or the disk gets longer gates, as a throttle.
//
// The write lock is never taken, so the application never sees SQLITE_BUSY.
#pragma once

#include <condition_variable>

#include "primary/capture/wal_tail.h"
#include "shared/sqlite/read_slots.h"

namespace redoubt {

class Backfill {
 public:
  struct Hooks {
    // These three are called only from within Tend and Finish.
    Callback capture;  // To the end of the WAL.
    Callback capture_slice;
    Callback serve_waiting_commits;  // Captures and ships them, if there can be any.

    Callback flush_log;
    Waker wake;  // Tend has something to do.
    ErrorHandler on_error;
    Callback before_round = [] {};  // On the tail's thread.
  };

  Backfill(DatabaseFile& database, Hooks hooks);
  ~Backfill();

  // All of these are for the thread that owns the tail.
  // Call after each capture. Returns how soon it must be called again.
  Duration Tend(WalTail& tail);
  // One last round, so that the database file is whole without its -wal.
  void Finish(WalTail& tail);

  bool in_round() const { return round_unreaped_; }
  // Whether the database file holds all that is captured, and no mark is held.
  bool IsSpent(const WalTail& tail) const {
    return !round_unreaped_ && !slots_.has_mark() && index_.backfilled() >= tail.position().frame;
  }

  // Leaves a -wal that SQLite can recover, whether or not all of it is captured.
  void MendBeforeLeaving(WalTail& tail);
  // Mends the frames that the tail will never visit. Only before the first Tend.
  void MendBehind(WalTail& tail);

 private:
  struct GateLimits {
    Duration closing, in_all;
    std::uint64_t uncaptured_bytes;
  };

  std::uint64_t Bytes(FrameNumber frames) const { return std::uint64_t{frames} * database_.page_size(); }
  Duration TendRounds(WalTail& tail);
  bool Reap(WalTail& tail);
  bool HasLaterFrames(const WalPosition& position) const;
  bool ApplicationAwaitsCheckpoint();
  void StartRound(WalTail& tail);
  void EndMending(WalTail& tail);
  void SyncWal();
  Duration TrimFile(const WalTail& tail);
  bool ThrottleIfOverflowing(WalTail& tail, FrameNumber head, std::uint64_t just_captured_bytes);
  void Gate(WalTail& tail, const GateLimits& limits);
  bool CloseGate(Instant deadline);
  bool StartGateTimer(Instant deadline);
  void StopGateTimer();
  void OpenGate();
  void OpenGateIfOverdue();
  bool AwaitRound(Instant deadline);
  void RunRound();
  bool LetCheckpointThrough(FrameNumber target);

  DatabaseFile& database_;
  WalIndex& index_;
  const Hooks hooks_;

  // The tail's thread's.
  WalPosition seen_;
  Instant last_growth_, next_idle_round_, application_waits_since_ = Instant::max();
  FrameNumber last_round_ = 0, last_gate_ = 0, left_after_round_ = kUnusedMark;
  bool round_unreaped_ = false, checkpoint_lock_seen_free_ = false, readers_in_the_way_ = false;
  FrameNumber last_throttle_ = 0;
  bool oversized_ = false;
  Instant next_mending_, next_throttle_, next_trim_;
  Duration mending_pause_{};
  std::uint64_t overflow_bytes_;

  std::mutex mutex_;
  std::condition_variable round_over_;
  ReadSlots slots_;  // Other threads change it only while `gated_`.
  Instant gate_deadline_;
  bool running_ = false, gated_ = false, gate_opens_after_round_ = false, overtaken_ = false;
  FrameNumber backfilled_before_ = 0, backfilled_ = 0;
  std::atomic<bool> stopping_ = false;
  Task gate_timer_, round_;
};

}  // namespace redoubt
