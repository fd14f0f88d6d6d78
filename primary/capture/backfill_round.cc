#include "primary/capture/backfill_round.h"

#include <thread>

namespace redoubt {
namespace {

constexpr Duration kOthersCheckpointPatience = 2s;
constexpr Duration kBlockedWritersPatience = 250ms;  // SQLite's busy handler sleeps 100 ms at most.

}  // namespace

BackfillRound::BackfillRound(DatabaseFile& database, const ReadSlots& slots, BackfillGate& gate, Hooks hooks)
    : database_(database),
      index_(database.index()),
      slots_(slots),
      gate_(gate),
      hooks_(std::move(hooks)),
      task_(Lane::kDisk, [this] { Run(); }, hooks_.on_error) {
  for (const Instant deadline = Now() + 5s; !index_.TryLock(WalLock::kSlot0, LockMode::kShared);) {
    if (Now() > deadline) {
      throw Error(Fault::kFailed,
                  fmt::format("waiting for another process's checkpoint of {}", database.path().native()));
    }
    std::this_thread::sleep_for(1ms);
  }
}

BackfillRound::~BackfillRound() {
  stopping_ = true;
  task_.Stop();
  index_.Unlock(WalLock::kSlot0);
}

void BackfillRound::Start(Haste haste) {
  haste_ = haste;
  {
    const std::lock_guard lock(mutex_);
    running_ = unreaped_ = true;
  }
  task_.Wake();
}

bool BackfillRound::Await(Instant deadline) {
  std::unique_lock lock(mutex_);
  return over_.wait_until(lock, deadline, [&] { return !running_; });
}

std::optional<RoundOutcome> BackfillRound::Reap() {
  const std::lock_guard lock(mutex_);
  if (!unreaped_ || running_) return std::nullopt;
  unreaped_ = false;
  return outcome_;
}

void BackfillRound::Run() {
  const bool awaited = haste_ == Haste::kAwaited;
  if (!awaited) hooks_.flush_log();  // While all that it was made from is still there.
  // It is overtaken also if capture must first look at a file that someone has touched.
  RoundOutcome outcome{.backfilled_before = index_.backfilled(), .overtaken = true};
  if (database_.writes().BeginCheckpoints()) {
    index_.Unlock(WalLock::kSlot0);
    outcome.overtaken = !LetCheckpointThrough(slots_.mark());
    while (!index_.TryLock(WalLock::kSlot0, LockMode::kShared)) {
      if (stopping_) return;
      std::this_thread::sleep_for(200us);
    }
  }
  database_.writes().EndCheckpoints();
  outcome.backfilled = index_.backfilled();  // Before the gate opens, and the WAL can restart.
  // SQLite syncs only after a complete backfill, which would leave all this for inside the gate.
  if (!gate_.NoteCheckpoint() && !awaited) database_.file().Sync();
  {
    const std::lock_guard lock(mutex_);
    outcome_ = outcome;
    running_ = false;
    over_.notify_all();
  }
  hooks_.ended();
}

// False if the application's own checkpoint needs the mark moved on first.
bool BackfillRound::LetCheckpointThrough(FrameNumber target) {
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

}  // namespace redoubt
