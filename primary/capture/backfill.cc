#include "primary/capture/backfill.h"

#include <sys/stat.h>

#include <thread>

#include <utility>
#include "shared/base/units.h"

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
constexpr Duration kGateClosingMax = 20ms, kGateClosedMax = 500ms;
constexpr Duration kIdleBeforeRound = 1s, kIdleRoundRetry = 5s;
constexpr Duration kCheckpointPoll = 10ms, kOthersCheckpointPatience = 2s;

}  // namespace

Backfill::Backfill(DatabaseFile& database, Hooks hooks)
    : database_(database),
      index_(database.index()),
      hooks_(std::move(hooks)),
      round_([this] { RunRound(); }, hooks_.on_error) {
  for (const Instant deadline = Now() + 5s; !index_.TryLock(WalLock::kSlot0, LockMode::kShared);) {
    if (Now() > deadline) {
      throw Error(Fault::kFailed,
                  fmt::format("waiting for another process's checkpoint of {}", database.path().native()));
    }
    std::this_thread::sleep_for(1ms);
  }
  stamp_ = StampFile();
}

Backfill::~Backfill() {
  stopping_ = true;
  round_.Stop();
  for (int slot = 0; slot <= kLastMarkSlot; ++slot) index_.Unlock(ReadSlot(slot));
}

Backfill::FileStamp Backfill::StampFile() {
  struct stat info {};
  if (::fstat(database_.file().fd(), &info) != 0) throw SystemError("examine", database_.path().native());
  return {info.st_size, info.st_mtim.tv_sec, info.st_mtim.tv_nsec};
}

void Backfill::CheckNotOverwritten() {
  const std::lock_guard lock(mutex_);
  if (running_ || StampFile() == stamp_) return;
  throw Error(Fault::kFailed, fmt::format("{} was written or touched by something other than SQLite",
                                          database_.path().native()));
}

Duration Backfill::Tend(WalTail& tail) {
  const bool just_finished = Reap(tail);
  const WalPosition at = tail.position();
  if (at.salts != seen_.salts) {
    last_round_ = last_gate_ = 0;
    checkpoint_lock_seen_free_ = readers_in_the_way_ = false;
  }
  if (at != seen_) last_growth_ = Now();
  seen_ = at;
  if (tail.first_unsummed() != 0 && !round_unreaped_ && Now() >= next_mending_) Mend(tail);
  if (tail.first_unsummed() != 0) {
    // A crash now loses commits, as it would without a daemon. After a backfill it would corrupt the file.
    if (!round_unreaped_ && ApplicationAwaitsCheckpoint()) StartRound(tail);
    return kCheckpointPoll;
  }

  const FrameNumber backfilled = index_.backfilled();
  if (!round_unreaped_ && backfilled >= at.frame) return Duration::max();

  // SQLite before 3.51.3 loses commits if a checkpoint that began before a restart goes on after it. Slot 0
  // stops such a one, and it is gone once the lock has been free.
  if (!checkpoint_lock_seen_free_) checkpoint_lock_seen_free_ = !index_.Holder(WalLock::kCheckpoint);

  const auto bytes = [&](FrameNumber since) {
    return std::uint64_t{at.frame - std::min(since, at.frame)} * database_.page_size();
  };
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
    Gate(tail);
  } else if (!round_unreaped_) {
    const bool grown =
        closing_in || at.frame - last_round_ >= kRoundFrames || bytes(last_round_) >= kRoundBytes;
    const bool idle = Now() >= std::max(last_growth_ + kIdleBeforeRound, next_idle_round_);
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
  readers_in_the_way_ = backfilled_ == backfilled_before_ && backfilled_ < last_round_;
  // Otherwise the mark stays until the next round: it lets the application's checkpoints give up cheaply.
  if (backfilled_ == tail.position().frame && !HasLaterFrames(tail.position())) {
    tail.ForgetFrames();
    DropMark();
  }
  return true;
}

// A checkpoint leaves out every page that has a frame past its limit, yet counts all up to there as
// backfilled.
bool Backfill::HasLaterFrames(const WalPosition& position) const {
  const auto header = index_.ReadHeader();
  return !header || (header->salts == position.salts && header->last_frame != position.frame);
}

void Backfill::DropMark() {
  if (mark_slot_ != 0) index_.Unlock(ReadSlot(mark_slot_));
  mark_slot_ = 0;
}

// Each time on another slot, since a waiting checkpoint may be after the last one.
void Backfill::TakeMark(FrameNumber frame) {
  DropMark();
  for (const LockMode mode : {LockMode::kExclusive, LockMode::kShared}) {
    for (int tries = 0; tries < kLastMarkSlot; ++tries) {
      last_slot_ = last_slot_ % kLastMarkSlot + 1;
      if (!index_.TryLock(ReadSlot(last_slot_), mode)) continue;
      if (mode == LockMode::kExclusive) index_.SetMark(last_slot_, frame);
      index_.TryLock(ReadSlot(last_slot_), LockMode::kShared);
      mark_slot_ = last_slot_;
      return;
    }
  }
}

void Backfill::StartRound(WalTail& tail) {
  CheckNotOverwritten();
  const std::uint64_t salts = tail.position().salts;
  TakeMark(tail.position().frame);
  // A checkpoint that looked at the marks before ours was set may go as far as the WAL does now.
  hooks_.capture();
  const std::lock_guard lock(mutex_);
  if (mark_slot_ == 0 || tail.position().salts != salts || index_.mark(mark_slot_) > tail.position().frame)
    return DropMark();
  last_round_ = tail.position().frame;
  running_ = round_unreaped_ = true;
  round_.Wake();
}

void Backfill::RunRound() {
  hooks_.flush_log();  // While all that it was made from is still there.
  const FrameNumber before = index_.backfilled(), target = index_.mark(mark_slot_);
  index_.Unlock(WalLock::kSlot0);
  // If the application is in a checkpoint of its own, that one does the work.
  for (const Instant deadline = Now() + kOthersCheckpointPatience;
       index_.backfilled() < target && !database_.Checkpoint() && Now() < deadline && !stopping_;) {
    std::this_thread::sleep_for(200us);
  }
  while (!index_.TryLock(WalLock::kSlot0, LockMode::kShared)) {
    if (stopping_) return;
    std::this_thread::sleep_for(200us);
  }
  const FileStamp stamp = StampFile();
  std::unique_lock lock(mutex_);
  backfilled_before_ = before;
  backfilled_ = index_.backfilled();
  if (gated_ && gate_opens_after_round_) {
    OpenGate(0);
  } else if (!gated_) {
    // SQLite syncs only after a complete backfill, which would leave all this for inside the gate.
    lock.unlock();
    database_.file().Sync();
    lock.lock();
  }
  stamp_ = stamp;
  running_ = false;
  round_over_.notify_all();
  lock.unlock();
  hooks_.wake();
}

bool Backfill::AwaitRound(Instant deadline) {
  std::unique_lock lock(mutex_);
  if (round_over_.wait_until(lock, deadline, [&] { return !running_; })) return true;
  if (gated_) OpenGate(mark_slot_);  // A slow disk is no reason to hold up the application.
  return false;
}

bool Backfill::CloseGate(const WalTail& tail) {
  std::array<bool, kLastMarkSlot + 1> held{};
  for (const Instant deadline = Now() + kGateClosingMax; Now() < deadline;
       std::this_thread::sleep_for(20us)) {
    const auto header = index_.ReadHeader();
    int count = 0;
    for (int slot = kFirstMarkSlot; slot <= kLastMarkSlot; ++slot) {
      held[slot] = held[slot] || index_.TryLock(ReadSlot(slot), LockMode::kExclusive);
      // A new transaction picks the highest mark, so it waits on ours and leaves the last slot to drain.
      if (held[slot] && header && slot != mark_slot_) index_.SetMark(slot, header->last_frame);
      count += held[slot] ? 1 : 0;
    }
    if (count == kLastMarkSlot) return true;
    // A guarded COMMIT keeps its slot until it is acknowledged.
    if (header && header->last_frame - tail.position().frame <= kRoundFrames) hooks_.serve_waiting_commits();
  }
  return false;
}

void Backfill::OpenGate(int slot_to_keep) {
  for (int slot = kFirstMarkSlot; slot <= kLastMarkSlot; ++slot) {
    if (slot == slot_to_keep) {
      index_.TryLock(ReadSlot(slot), LockMode::kShared);
    } else {
      index_.Unlock(ReadSlot(slot));
    }
  }
  mark_slot_ = slot_to_keep;
  gated_ = false;
}

void Backfill::Gate(WalTail& tail) {
  CheckNotOverwritten();
  last_gate_ = tail.position().frame;
  if (!round_unreaped_) DropMark();
  const bool closed = CloseGate(tail);
  const Instant deadline = Now() + kGateClosedMax;
  const auto header = index_.ReadHeader();
  {
    const std::lock_guard lock(mutex_);
    if (!closed || !header || header->salts != tail.position().salts ||
        std::uint64_t{header->last_frame - tail.position().frame} * database_.page_size() > kGateBacklogMax) {
      return OpenGate(mark_slot_);
    }
    gated_ = true;
    gate_opens_after_round_ = false;
  }
  hooks_.capture();
  if (!AwaitRound(deadline)) return;
  {
    const std::lock_guard lock(mutex_);
    last_round_ = tail.position().frame;
    for (int slot = kFirstMarkSlot; slot <= kLastMarkSlot; ++slot) index_.SetMark(slot, last_round_);
    mark_slot_ = kFirstMarkSlot;
    running_ = round_unreaped_ = gate_opens_after_round_ = true;
  }
  round_.Wake();
  if (AwaitRound(deadline)) Reap(tail);
}

void Backfill::Mend(WalTail& tail) {
  TakeMark(tail.position().frame);
  if (const auto header = index_.ReadHeader(); header && mark_slot_ != 0) tail.SumFramesAhead(*header);
  DropMark();
  // With slot 0 as well, no transaction is open.
  const bool alone = CloseGate(tail) && index_.TryLock(WalLock::kSlot0, LockMode::kExclusive);
  const std::shared_ptr<void> reopen(nullptr, [this](void*) {
    index_.TryLock(WalLock::kSlot0, LockMode::kShared);
    const std::lock_guard lock(mutex_);
    OpenGate(0);
  });
  if (alone) tail.MendFrames();
  mending_pause_ = alone ? Duration() : std::clamp<Duration>(2 * mending_pause_, kCheckpointPoll, 2s);
  next_mending_ = Now() + mending_pause_;
}

void Backfill::MendBeforeLeaving(WalTail& tail) {
  if (!AwaitRound(Now() + 3s)) return;
  tail.LookForUnsummedFrames(false);
  if (tail.first_unsummed() == 0) return;
  Mend(tail);  // If a transaction is in the way, its process outlives this one's connection, and tidies up.
  database_.wal().Sync();
}

void Backfill::Finish(WalTail& tail) {
  const Instant deadline = Now() + 3s;
  if (!AwaitRound(deadline)) return;
  Reap(tail);
  if (tail.first_unsummed() != 0) Mend(tail);
  if (tail.first_unsummed() != 0 || index_.backfilled() >= tail.position().frame ||
      index_.Holder(WalLock::kCheckpoint))
    return;
  StartRound(tail);
  if (AwaitRound(deadline)) Reap(tail);
}

}  // namespace redoubt
