// Decides when the -wal may be copied into the database file, which destroys the old images of its pages.
//
// At rest it shares read slot 0. That stops all backfill, yet lets a fully backfilled WAL restart.
//
// A *round* takes a read mark, captures up to it, flushes the log, and only then gives up slot 0 for one
// checkpoint. The mark keeps every process's checkpoint behind what is captured, and the WAL from restarting
// under it. Capture goes on meanwhile.
//
// A writer that never pauses is always ahead of the last round, so its WAL would never restart. Then a round
// is *gated*: it holds all four marks, and new transactions wait inside SQLite's own retry loop.
//
// The write lock is never taken, so the application never sees SQLITE_BUSY.
#pragma once

#include <condition_variable>

#include "primary/capture/wal_tail.h"
#include "shared/base/task.h"

namespace redoubt {

class Backfill {
 public:
  struct Hooks {
    Callback capture;                // To the end of the WAL. Called only from within Tend and Finish.
    Callback serve_waiting_commits;  // Captures and ships them, if there can be any. Likewise.
    Callback flush_log;
    Callback wake;  // Tend has something to do.
    ErrorHandler on_error;
  };

  Backfill(DatabaseFile& database, Hooks hooks);
  ~Backfill();

  // These three are for the thread that owns the tail.
  // Call after each capture. Returns how soon it must be called again.
  Duration Tend(WalTail& tail);
  // One last round, so that the database file is whole without its -wal.
  void Finish(WalTail& tail);

  // Leaves a -wal that SQLite can recover, whether or not all of it is captured.
  void MendBeforeLeaving(WalTail& tail);

  // Thread-safe.
  void CheckNotOverwritten();

 private:
  using FileStamp = std::array<std::int64_t, 3>;

  FileStamp StampFile();
  bool Reap(WalTail& tail);
  bool HasLaterFrames(const WalPosition& position) const;
  bool ApplicationAwaitsCheckpoint();
  void StartRound(WalTail& tail);
  void TakeMark(FrameNumber frame);
  void DropMark();
  void Mend(WalTail& tail);
  void Gate(WalTail& tail);
  bool CloseGate(const WalTail& tail);
  void OpenGate(int slot_to_keep);
  bool AwaitRound(Instant deadline);
  void RunRound();

  DatabaseFile& database_;
  WalIndex& index_;
  const Hooks hooks_;

  // The tail's thread's.
  WalPosition seen_;
  Instant last_growth_, next_idle_round_, application_waits_since_ = Instant::max();
  FrameNumber last_round_ = 0, last_gate_ = 0, left_after_round_ = kUnusedMark;
  bool round_unreaped_ = false, checkpoint_lock_seen_free_ = false, readers_in_the_way_ = false;
  int last_slot_ = 0;
  Instant next_mending_;
  Duration mending_pause_{};

  std::mutex mutex_;
  std::condition_variable round_over_;
  int mark_slot_ = 0;  // The slot that we hold besides 0, if any.
  bool running_ = false, gated_ = false, gate_opens_after_round_ = false;
  FrameNumber backfilled_before_ = 0, backfilled_ = 0;
  FileStamp stamp_{};
  std::atomic<bool> stopping_ = false;
  Task round_;
};

}  // namespace redoubt
