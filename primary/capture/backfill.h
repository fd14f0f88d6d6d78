// Controls when the -wal is copied into the database file, which destroys the old images of its pages.
//
// At rest it shares read slot 0. That stops all backfill, yet lets a fully backfilled WAL restart.
//
// A *round* takes a read mark, captures up to it, flushes the log, and only then gives up slot 0 for one
// checkpoint. The mark keeps every process's checkpoint behind what is captured, and the WAL from restarting
// under it. Capture goes on meanwhile.
//
// A writer that never pauses is always ahead of the last round, so its WAL would never restart. Then a round
// is *gated*: see read_slots.h. A writer that outruns capture or the disk gets longer gates, as a throttle.
// Where the writers have the guard, they are *held* instead, and readers go on.
//
// The write lock is never taken, so the application never sees SQLITE_BUSY.
//
// BackfillPlanner decides when, BackfillRound and BackfillGate hold the locks, and this ties them to capture.
#pragma once

#include "primary/capture/backfill_gate.h"
#include "primary/capture/backfill_hold.h"
#include "primary/capture/backfill_planner.h"
#include "primary/capture/backfill_round.h"
#include "primary/capture/wal_tail.h"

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
    // These two are called on the tail's thread.
    Callback before_round = [] {};
    Callback offer_log = [] {};
  };

  Backfill(DatabaseFile& database, Hooks hooks);

  // All of these are for the thread that owns the tail.
  // Call after each capture. Returns how soon it must be called again.
  Duration Tend(WalTail& tail);
  // One last round, so that the database file is whole without its -wal.
  void Finish(WalTail& tail);

  bool in_round() const { return round_.unreaped(); }
  // Whether the database file holds all that is captured, and no mark is held.
  bool IsSpent(const WalTail& tail) const {
    return !round_.unreaped() && !slots_.has_mark() && index_.backfilled() >= tail.position().frame;
  }

  // Leaves a -wal that SQLite can recover, whether or not all of it is captured.
  void MendBeforeLeaving(WalTail& tail);
  // Mends the frames that the tail will never visit. Only before the first Tend.
  void MendBehind(WalTail& tail);

 private:
  std::uint64_t Bytes(FrameNumber frames) const { return std::uint64_t{frames} * database_.page_size(); }
  Duration TendRounds(WalTail& tail);
  BackfillPlanner::Checkpointer FindCheckpointer() const;
  // False once the hold is over.
  bool TendHold(WalTail& tail);
  void EndHold();
  void StartRound(WalTail& tail, BackfillRound::Haste haste = BackfillRound::Haste::kNone);
  void RunGatedRound(WalTail& tail, const GateLimits& limits);
  bool AwaitRound(Instant deadline);
  bool Reap(WalTail& tail);
  bool HasLaterFrames(const WalPosition& position) const;
  Duration TrimFile(const WalTail& tail);
  void EndMending(WalTail& tail);
  void SyncWal();

  DatabaseFile& database_;
  WalIndex& index_;
  const Hooks hooks_;
  BackfillPlanner planner_;
  bool oversized_ = false;
  Instant next_mending_, next_trim_;
  Duration mending_pause_{};
  BackfillHold hold_;
  ReadSlots slots_;
  BackfillGate gate_;
  BackfillRound round_;
};

}  // namespace redoubt
