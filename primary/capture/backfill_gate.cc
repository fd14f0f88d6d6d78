#include "primary/capture/backfill_gate.h"

namespace redoubt {

BackfillGate::BackfillGate(ReadSlots& slots, Callback serve_waiting_commits, ErrorHandler on_error)
    : slots_(slots),
      serve_waiting_commits_(std::move(serve_waiting_commits)),
      timer_(Lane::kPrompt, [this] { OpenIfOverdue(); }, std::move(on_error)) {}

// A guarded COMMIT keeps its slot until it is acknowledged. If serving it is slow or fails, the timer opens
// the gate, by when the closing has ended too.
bool BackfillGate::Close(Instant deadline) {
  StopTimer();  // A failure inside the last gate leaves it running.
  return slots_.CloseGate(deadline, [&] {
    if (!StartTimer(deadline)) return;
    serve_waiting_commits_();
    StopTimer();
  });
}

bool BackfillGate::StartTimer(Instant deadline) {
  const std::lock_guard lock(mutex_);
  if (Now() >= deadline) return false;
  timed_ = true;
  opens_after_round_ = false;
  deadline_ = deadline;
  timer_.WakeAfter(deadline - Now());
  return true;
}

void BackfillGate::StopTimer() {
  const std::lock_guard lock(mutex_);
  timed_ = false;
}

bool BackfillGate::LeaveToRound(FrameNumber mark) {
  const std::lock_guard lock(mutex_);
  if (!timed_ || Now() >= deadline_) {
    OpenLocked();
    return false;
  }
  slots_.MoveMark(mark);
  opens_after_round_ = true;
  return true;
}

bool BackfillGate::NoteCheckpoint() {
  const std::lock_guard lock(mutex_);
  if (!timed_) return false;
  if (opens_after_round_) {
    slots_.DropMark();
    OpenLocked();
  }
  return true;
}

void BackfillGate::DropMark() {
  const std::lock_guard lock(mutex_);
  slots_.DropMark();
}

void BackfillGate::Open() {
  const std::lock_guard lock(mutex_);
  OpenLocked();
}

void BackfillGate::OpenIfTimed() {
  const std::lock_guard lock(mutex_);
  if (timed_) OpenLocked();
}

// A slow disk, or a large transaction to capture, is no reason to hold up the application for longer.
void BackfillGate::OpenIfOverdue() {
  const std::lock_guard lock(mutex_);
  if (timed_) Now() >= deadline_ ? OpenLocked() : timer_.WakeAfter(deadline_ - Now());
}

void BackfillGate::OpenLocked() {
  slots_.OpenGate();
  timed_ = false;
}

}  // namespace redoubt
