#include "primary/capture/backfill.h"

#include <absl/cleanup/cleanup.h>
#include <fcntl.h>

#include <thread>
#include <utility>

#include "primary/capture/repose.h"
#include "shared/base/units.h"
#include "shared/sqlite/wal_repair.h"

namespace redoubt {
namespace {

// Under SQLite's 1,000, from where each of the application's commits would try a checkpoint in vain.
constexpr FrameNumber kRoundFrames = 900;
constexpr std::uint64_t kRoundBytes = 4 * kMiB;
// From here on, rounds follow each other at once, each shorter than the last, so that the gated one is brief.
constexpr std::uint64_t kClosingInBytes = 10 * kMiB;
constexpr std::uint64_t kUrgentGateBytes = 20 * kMiB;
constexpr FrameNumber kBriefRoundFrames = 100;
constexpr std::uint64_t kGateBacklogMax = 32 * kMiB;  // More than this is never backfilled inside the gate.
constexpr Duration kGateClosingMax = ReadSlots::kGateClosingMax, kGateClosedMax = 500ms;
// A burst may grow the WAL this far before the application is slowed down to the daemon's pace.
constexpr std::uint64_t kOverflowBytes = 512 * kMiB, kThrottledTransactionBytesMax = 128 * kMiB;
// A waiting transaction gives up after 10 s, and by then it sleeps a third of a second between tries.
constexpr Duration kThrottleMax = 4s, kOpenBetweenThrottles = 500ms;
constexpr std::uint64_t kWalFileBytesKept = 64 * kMiB, kTrimStepBytes = 32 * kMiB;
constexpr Duration kCalmBeforeTrim = 5s, kTrimStepPause = 100ms;
constexpr Duration kIdleBeforeRound = 1s, kIdleRoundRetry = 5s;
constexpr Duration kCheckpointPoll = 10ms, kOthersCheckpointPatience = 2s;
constexpr Duration kBlockedWritersPatience = 250ms;  // SQLite's busy handler sleeps 100 ms at most.

// On a small disk a burst would take the application's own space.
std::uint64_t OverflowBytesFor(PosixFile& wal) {
  std::error_code unknown;
  const std::uintmax_t free = std::filesystem::space(wal.path(), unknown).available;
  return unknown ? kOverflowBytes
                 : std::clamp<std::uint64_t>((free + wal.Size()) / 8, kClosingInBytes, kOverflowBytes);
}

}  // namespace

Backfill::Backfill(DatabaseFile& database, Hooks hooks)
    : database_(database),
      index_(database.index()),
      hooks_(std::move(hooks)),
      overflow_bytes_(OverflowBytesFor(database.wal())),
      slots_(index_),
      gate_timer_(
          Lane::kPrompt, [this] { OpenGateIfOverdue(); }, hooks_.on_error),
      round_(
          Lane::kDisk, [this] { RunRound(); }, hooks_.on_error) {
  for (const Instant deadline = Now() + 5s; !index_.TryLock(WalLock::kSlot0, LockMode::kShared);) {
    if (Now() > deadline) {
      throw Error(Fault::kFailed,
                  fmt::format("waiting for another process's checkpoint of {}", database.path().native()));
    }
    std::this_thread::sleep_for(1ms);
  }
}

Backfill::~Backfill() {
  stopping_ = true;
  round_.Stop();
  index_.Unlock(WalLock::kSlot0);
}

// Through a descriptor of its own, since each learns of an error only once, and the log's flush must.
void Backfill::SyncWal() { PosixFile(database_.wal().path(), O_RDONLY).Sync(); }

Duration Backfill::Tend(WalTail& tail) {
  const Duration due = TendRounds(tail);
  return std::min(due, TrimFile(tail));
}

Duration Backfill::TendRounds(WalTail& tail) {
  const bool just_finished = Reap(tail);
  const WalPosition at = tail.position();
  if (at.salts != seen_.salts) {
    oversized_ = database_.wal().Size() > kWalFileBytesKept;
    overflow_bytes_ = OverflowBytesFor(database_.wal());
    seen_.frame = last_round_ = last_gate_ = last_throttle_ = 0;
    checkpoint_lock_seen_free_ = readers_in_the_way_ = false;
  }
  if (at != seen_) last_growth_ = Now();
  const std::uint64_t just_captured_bytes = Bytes(at.frame - std::exchange(seen_, at).frame);
  if (index_.IsMending(at.salts) && !round_unreaped_ && Now() >= next_mending_) EndMending(tail);

  const FrameNumber backfilled = index_.backfilled();
  if (!round_unreaped_ && backfilled >= at.frame) return Duration::max();

  // SQLite before 3.51.3 loses commits if a checkpoint that began before a restart goes on after it. Slot 0
  // stops such a one, and it is gone once the lock has been free.
  if (!checkpoint_lock_seen_free_) checkpoint_lock_seen_free_ = !index_.Holder(WalLock::kCheckpoint);

  const auto header = index_.ReadHeader();
  const FrameNumber head = header && header->salts == at.salts ? header->last_frame : at.frame;
  if (ThrottleIfOverflowing(tail, head, just_captured_bytes)) return kCheckpointPoll;
  if (Bytes(head - at.frame) > kGateBacklogMax) {  // A round would first have to capture all that.
    if (!round_unreaped_ && ApplicationAwaitsCheckpoint()) StartRound(tail);
    return kCheckpointPoll;
  }

  const auto bytes = [&](FrameNumber since) { return Bytes(head - std::min(since, head)); };
  const bool may_gate =
      checkpoint_lock_seen_free_ && !readers_in_the_way_ && bytes(backfilled) <= kGateBacklogMax;
  const bool closing_in =
      bytes(0) >= kClosingInBytes && bytes(last_gate_) >= kRoundBytes / 2 && !readers_in_the_way_;
  const FrameNumber left = at.frame - std::min(backfilled, at.frame);
  const bool close_enough =
      just_finished && (left <= kBriefRoundFrames || left >= std::exchange(left_after_round_, left));
  const bool long_wal = closing_in && (close_enough || bytes(0) >= kUrgentGateBytes);
  if (!closing_in) left_after_round_ = kUnusedMark;
  if (may_gate && long_wal) {
    Gate(tail, {.closing = kGateClosingMax, .in_all = kGateClosedMax, .uncaptured_bytes = kGateBacklogMax});
  } else if (!round_unreaped_) {
    const bool grown =
        closing_in || at.frame - last_round_ >= kRoundFrames || bytes(last_round_) >= kRoundBytes;
    // An application that has closed the database may be about to copy or replace its file.
    const Duration quiet = Now() - last_growth_;
    const bool idle =
        (!readers_in_the_way_ || Now() >= next_idle_round_) &&
        (quiet >= kIdleBeforeRound || (quiet >= Repose::kIdleWhenUnattended && database_.IsUnattended()));
    if ((checkpoint_lock_seen_free_ && (grown || idle)) || ApplicationAwaitsCheckpoint()) {
      if (idle) next_idle_round_ = Now() + kIdleRoundRetry;
      StartRound(tail);
    }
  }
  return kCheckpointPoll;
}

// A FULL, RESTART or TRUNCATE checkpoint holds both locks, and waits for ours until its timeout.
bool Backfill::ApplicationAwaitsCheckpoint() {
  const auto checkpointer = index_.Holder(WalLock::kCheckpoint);
  if (!checkpointer || checkpointer != index_.Holder(WalLock::kWrite)) {
    application_waits_since_ = Instant::max();
    return false;
  }
  // Two threads of one process look the same, but not for this long with no commit.
  constexpr Duration kUnmistakable = 30ms;
  application_waits_since_ = std::min(application_waits_since_, Now());
  return checkpoint_lock_seen_free_ ||
         Now() - std::max(application_waits_since_, last_growth_) >= kUnmistakable;
}

bool Backfill::Reap(WalTail& tail) {
  const std::lock_guard lock(mutex_);
  if (!round_unreaped_ || running_) return false;
  round_unreaped_ = false;
  readers_in_the_way_ = !overtaken_ && backfilled_ == backfilled_before_ && backfilled_ < last_round_;
  // Otherwise the mark stays until the next round: it lets the application's checkpoints give up cheaply.
  if (backfilled_ == tail.position().frame && !HasLaterFrames(tail.position())) {
    tail.ForgetFrames();
    slots_.DropMark();
  }
  return true;
}

// A checkpoint leaves out every page that has a frame past its limit, yet counts all up to there as
// backfilled.
bool Backfill::HasLaterFrames(const WalPosition& position) const {
  const auto header = index_.ReadHeader();
  return !header || (header->salts == position.salts && header->last_frame != position.frame);
}

void Backfill::StartRound(WalTail& tail) {
  database_.CheckStillInPlace();
  hooks_.before_round();
  const std::uint64_t salts = tail.position().salts;
  slots_.TakeMark(tail.position().frame);
  // A checkpoint that looked at the marks before ours was set may go as far as the WAL does now.
  hooks_.capture();
  const std::lock_guard lock(mutex_);
  if (!slots_.has_mark() || tail.position().salts != salts || slots_.mark() > tail.position().frame)
    return slots_.DropMark();
  last_round_ = tail.position().frame;
  running_ = round_unreaped_ = true;
  round_.Wake();
}

// False if the application's own checkpoint needs the mark moved on first.
bool Backfill::LetCheckpointThrough(FrameNumber target) {
  const Instant start = Now();
  for (const Instant deadline = start + kOthersCheckpointPatience;
       index_.backfilled() < target && !database_.Checkpoint() && Now() < deadline && !stopping_;
       std::this_thread::sleep_for(200us)) {
    // The application is in a checkpoint, which does the work unless it waits for frames past the mark,
    // or for the mark's slot, in which it saw an older mark. The next round takes another slot.
    const auto header = index_.ReadHeader();
    const auto writer = index_.Holder(WalLock::kWrite);
    const bool stuck = (header && header->last_frame > target) || Now() - start >= kBlockedWritersPatience;
    if (stuck && writer && writer == index_.Holder(WalLock::kCheckpoint)) return false;
  }
  return true;
}

void Backfill::RunRound() {
  hooks_.flush_log();  // While all that it was made from is still there.
  const FrameNumber before = index_.backfilled();
  bool overtaken = true;  // Likewise if capture must first look at a file that someone has touched.
  if (database_.writes().BeginCheckpoints()) {
    index_.Unlock(WalLock::kSlot0);
    overtaken = !LetCheckpointThrough(slots_.mark());
    while (!index_.TryLock(WalLock::kSlot0, LockMode::kShared)) {
      if (stopping_) return;
      std::this_thread::sleep_for(200us);
    }
  }
  database_.writes().EndCheckpoints();
  std::unique_lock lock(mutex_);
  overtaken_ = overtaken;
  backfilled_before_ = before;
  backfilled_ = index_.backfilled();
  if (gated_ && gate_opens_after_round_) {
    slots_.DropMark();
    OpenGate();
  } else if (!gated_) {
    // SQLite syncs only after a complete backfill, which would leave all this for inside the gate.
    lock.unlock();
    database_.file().Sync();
    lock.lock();
  }
  running_ = false;
  round_over_.notify_all();
  lock.unlock();
  hooks_.wake();
}

bool Backfill::AwaitRound(Instant deadline) {
  std::unique_lock lock(mutex_);
  if (round_over_.wait_until(lock, deadline, [&] { return !running_; })) return true;
  if (gated_) OpenGate();
  return false;
}

// A guarded COMMIT keeps its slot until it is acknowledged. If serving it is slow or fails, the timer opens
// the gate, by when the closing has ended too.
bool Backfill::CloseGate(Instant deadline) {
  StopGateTimer();  // A failure inside the last gate leaves it running.
  return slots_.CloseGate(deadline, [&] {
    if (!StartGateTimer(deadline)) return;
    hooks_.serve_waiting_commits();
    StopGateTimer();
  });
}

void Backfill::StopGateTimer() {
  const std::lock_guard lock(mutex_);
  gated_ = false;
}

bool Backfill::StartGateTimer(Instant deadline) {
  const std::lock_guard lock(mutex_);
  if (Now() >= deadline) return false;
  gated_ = true;
  gate_opens_after_round_ = false;
  gate_deadline_ = deadline;
  gate_timer_.WakeAfter(deadline - Now());
  return true;
}

void Backfill::OpenGate() {
  slots_.OpenGate();
  gated_ = false;
}

// A slow disk, or a large transaction to capture, is no reason to hold up the application for longer.
void Backfill::OpenGateIfOverdue() {
  const std::lock_guard lock(mutex_);
  if (gated_) Now() >= gate_deadline_ ? OpenGate() : gate_timer_.WakeAfter(gate_deadline_ - Now());
}

void Backfill::Gate(WalTail& tail, const GateLimits& limits) {
  database_.CheckStillInPlace();
  hooks_.before_round();
  if (!round_unreaped_) slots_.DropMark();
  const Instant deadline = Now() + limits.in_all;
  const bool closed = CloseGate(Now() + limits.closing);
  const auto header = index_.ReadHeader();
  last_gate_ = header ? header->last_frame : tail.position().frame;
  if (!closed || !header || header->salts != tail.position().salts ||
      Bytes(header->last_frame - tail.position().frame) > limits.uncaptured_bytes ||
      !StartGateTimer(deadline)) {
    const std::lock_guard lock(mutex_);
    return OpenGate();
  }
  while (tail.position().frame < header->last_frame && Now() < deadline) hooks_.capture_slice();
  AwaitRound(deadline);
  {
    const std::lock_guard lock(mutex_);
    if (!gated_ || Now() >= deadline) return OpenGate();
    last_round_ = tail.position().frame;
    slots_.MoveMark(last_round_);
    running_ = round_unreaped_ = gate_opens_after_round_ = true;
  }
  round_.Wake();
  if (AwaitRound(deadline)) Reap(tail);
}

// The longer the WAL, the greater the share of time that the gate is closed, until the daemon keeps up.
bool Backfill::ThrottleIfOverflowing(WalTail& tail, FrameNumber head, std::uint64_t just_captured_bytes) {
  const bool growing =
      Bytes(head - std::min(head, last_throttle_)) >= std::min(kGateBacklogMax, overflow_bytes_ / 2);
  if (Bytes(head) < overflow_bytes_ || !growing || Now() < next_throttle_ || !checkpoint_lock_seen_free_)
    return false;
  last_throttle_ = head;
  // Holding the application back would achieve nothing.
  const std::uint64_t recent_bytes = std::min(kThrottledTransactionBytesMax, overflow_bytes_ / 2);
  if (just_captured_bytes > kThrottledTransactionBytesMax ||
      slots_.HasReaderBefore(head - recent_bytes / database_.page_size()))
    return false;
  const Duration pause =
      std::min<Duration>(kGateClosedMax * (Bytes(head) / kMiB) / (overflow_bytes_ / kMiB), kThrottleMax);
  const Instant start = Now();
  Gate(tail, {.closing = pause, .in_all = pause, .uncaptured_bytes = UINT64_MAX});
  next_throttle_ = Now() + std::min(Now() - start, kOpenBetweenThrottles);
  return true;
}

// SQLite would delete the -wal with its last connection, but the daemon's stays. Returns when to call again.
Duration Backfill::TrimFile(const WalTail& tail) {
  const WalPosition at = tail.position();
  if (Bytes(at.frame) >= kWalFileBytesKept) next_trim_ = Now() + kCalmBeforeTrim;
  // Until a restart's header is on disk, recovery would lay what is left of the old frames over newer pages.
  if (!oversized_ || at.frame == 0 || round_unreaped_) return Duration::max();
  if (Now() < next_trim_) return next_trim_ - Now();
  SyncWal();
  const bool closed = CloseGate(Now() + kGateClosingMax);
  const absl::Cleanup reopen = [this] { slots_.OpenGate(); };
  const auto header = index_.ReadHeader();
  const std::uint64_t size = database_.wal().Size();
  oversized_ = size > kWalFileBytesKept;
  const bool trim = oversized_ && closed && header && header->salts == at.salts &&
                    FrameOffset(header->last_frame + 1, database_.page_size()) <= kWalFileBytesKept;
  if (trim) database_.wal().Truncate(std::max(kWalFileBytesKept, size - kTrimStepBytes));
  next_trim_ = Now() + (trim ? kTrimStepPause : kCalmBeforeTrim);
  return next_trim_ - Now();
}

void Backfill::MendBehind(WalTail& tail) {
  slots_.TakeMark(0);  // Keeps the WAL from restarting.
  const absl::Cleanup drop = [this] { slots_.DropMark(); };
  if (!slots_.has_mark()) throw Error(Fault::kFailed, "waiting for another process's checkpoint");
  tail.MendBehind(database_.ReadHeader());
}

// An open transaction would fail on finding the index changed.
void Backfill::EndMending(WalTail& tail) {
  const WalIndexHeader mended = database_.ReadHeader();
  tail.MendAhead(mended);
  slots_.DropMark();
  const bool alone = CloseGate(Now() + kGateClosingMax) && slots_.TakeSlot0Alone();
  const absl::Cleanup reopen = [this] {
    index_.TryLock(WalLock::kSlot0, LockMode::kShared);
    slots_.OpenGate();
  };
  // Mending more inside the gate could take any time.
  const bool done = alone && index_.ReadHeader() == mended;
  if (done) MendIndex(database_, mended);
  mending_pause_ = done ? Duration() : std::clamp<Duration>(2 * mending_pause_, kCheckpointPoll, 2s);
  next_mending_ = Now() + mending_pause_;
}

void Backfill::MendBeforeLeaving(WalTail& tail) {
  if (!AwaitRound(Now() + 3s)) return;
  const WalIndexHeader header = database_.ReadHeader();
  tail.MendAhead(header);
  if (!index_.IsMending(header.salts)) return;
  EndMending(
      tail);  // If a transaction is in the way, its process outlives this one's connection, and tidies up.
  SyncWal();
}

void Backfill::Finish(WalTail& tail) {
  const Instant deadline = Now() + 3s;
  if (!AwaitRound(deadline)) return;
  Reap(tail);
  if (index_.backfilled() >= tail.position().frame || index_.Holder(WalLock::kCheckpoint)) return;
  StartRound(tail);
  if (AwaitRound(deadline)) Reap(tail);
}

}  // namespace redoubt
