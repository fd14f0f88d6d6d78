#pragma once

#include <mutex>

#include "shared/base/task.h"
#include "shared/sqlite/read_slots.h"

namespace redoubt {

// Closes the gate (see read_slots.h), and sees that it opens on time whatever holds up the thread that closed
// it. Other threads change the slots only while the timer runs.
class BackfillGate {
 public:
  BackfillGate(ReadSlots& slots, Callback serve_waiting_commits, ErrorHandler on_error);

  // These are for the thread that owns the tail.
  // False if a transaction is still running at the deadline. Either way, the gate must be opened again.
  bool Close(Instant deadline);
  // It will open by itself at the deadline. False if that has passed.
  bool StartTimer(Instant deadline);
  // Moves the mark, and has the gate open after the next checkpoint. If time is up, it opens now instead.
  bool LeaveToRound(FrameNumber mark);
  void Open();
  void OpenIfTimed();
  void DropMark();

  // For a round, once it has slot 0 back. Tells whether the gate was closed.
  bool NoteCheckpoint();

 private:
  void StopTimer();
  void OpenLocked();
  void OpenIfOverdue();

  ReadSlots& slots_;
  const Callback serve_waiting_commits_;
  std::mutex mutex_;
  Instant deadline_;
  bool timed_ = false, opens_after_round_ = false;
  Task timer_;
};

}  // namespace redoubt
