#include "primary/capture/backfill.h"

#include <absl/cleanup/cleanup.h>
#include <fcntl.h>

#include "shared/base/units.h"
#include "shared/sqlite/wal_repair.h"

namespace redoubt {
namespace {

constexpr Duration kGateClosingMax = ReadSlots::kGateClosingMax;
constexpr std::uint64_t kWalFileBytesKept = 64 * kMiB, kTrimStepBytes = 32 * kMiB;
constexpr Duration kCalmBeforeTrim = 5s, kTrimStepPause = 100ms;
constexpr Duration kCheckpointPoll = 10ms, kHoldPoll = 1ms;

std::uint64_t RoomFor(PosixFile& wal) {
  std::error_code unknown;
  const std::uintmax_t free = std::filesystem::space(wal.path(), unknown).available;
  return unknown ? UINT64_MAX : free + wal.Size();
}

}  // namespace

Backfill::Backfill(DatabaseFile& database, Hooks hooks)
    : database_(database),
      index_(database.index()),
      hooks_(std::move(hooks)),
      planner_(database.page_size(), RoomFor(database.wal())),
      hold_(index_),
      slots_(index_),
      gate_(slots_, hooks_.serve_waiting_commits, hooks_.on_error),
      round_(database, slots_, gate_, {hooks_.flush_log, hooks_.wake, hooks_.on_error}) {}

// Through a descriptor of its own, since each learns of an error only once, and the log's flush must.
void Backfill::SyncWal() { PosixFile(database_.wal().path(), O_RDONLY).Sync(); }

Duration Backfill::Tend(WalTail& tail) {
  const Duration due = TendRounds(tail);
  return std::min(due, TrimFile(tail));
}

Duration Backfill::TendRounds(WalTail& tail) {
  const bool round_just_ended = Reap(tail);
  const WalPosition at = tail.position();
  if (planner_.IsRestart(at)) {
    oversized_ = database_.wal().Size() > kWalFileBytesKept;
    planner_.NoteRestart(RoomFor(database_.wal()));
    EndHold();
    hold_.NoteRestart();
  }
  planner_.NoteCapture(at, Now());
  if (hold_.is_on() && TendHold(tail)) return kHoldPoll;
  if (index_.IsMending(at.salts) && !in_round() && Now() >= next_mending_) EndMending(tail);

  const FrameNumber backfilled = index_.backfilled();
  if (!in_round() && backfilled >= at.frame) return Duration::max();

  const auto header = index_.ReadHeader();
  const Instant start = Now();
  const auto [action, limits] = planner_.Next(
      {.now = start,
       .head = header && header->salts == at.salts ? header->last_frame : at.frame,
       .backfilled = backfilled,
       .in_round = in_round(),
       .round_just_ended = round_just_ended,
       .checkpointer = [this] { return FindCheckpointer(); },
       .is_unattended = [this] { return database_.IsUnattended(); },
       .has_reader_before = [this](FrameNumber frame) { return slots_.HasReaderBefore(frame); }});
  using enum BackfillPlanner::Action;
  if (action == kRound) StartRound(tail);
  if (action != kGate && action != kThrottle) return kCheckpointPoll;
  if (hold_.Begin(limits.in_all)) return {};
  RunGatedRound(tail, limits);
  planner_.NotePause(start, Now());
  return kCheckpointPoll;
}

// A transaction that is under way would commit past a finished round, so the hold waits for that too.
bool Backfill::TendHold(WalTail& tail) {
  const bool done = IsSpent(tail) && !index_.Holder(WalLock::kWrite) && !HasLaterFrames(tail.position());
  if (done || planner_.readers_in_the_way() || hold_.HasFailed()) {
    planner_.NoteGate(tail.position().frame);
    EndHold();
    return false;
  }
  if (!in_round() && !IsSpent(tail)) StartRound(tail, BackfillRound::Haste::kAwaited);
  return true;
}

void Backfill::EndHold() {
  if (const std::optional<Instant> began = hold_.End()) planner_.NotePause(*began, Now());
}

BackfillPlanner::Checkpointer Backfill::FindCheckpointer() const {
  using enum BackfillPlanner::Checkpointer;
  const auto checkpointer = index_.Holder(WalLock::kCheckpoint);
  if (!checkpointer) return kNone;
  return checkpointer == index_.Holder(WalLock::kWrite) ? kHoldsWriteLock : kPassive;
}

void Backfill::StartRound(WalTail& tail, BackfillRound::Haste haste) {
  database_.CheckStillInPlace();
  hooks_.before_round();
  const std::uint64_t salts = tail.position().salts;
  slots_.TakeMark(tail.position().frame);
  // A checkpoint that looked at the marks before ours was set may go as far as the WAL does now.
  hooks_.capture();
  if (!slots_.has_mark() || tail.position().salts != salts || slots_.mark() > tail.position().frame)
    return gate_.DropMark();
  planner_.NoteRoundStarted(tail.position().frame);
  hooks_.offer_log();
  round_.Start(haste);
}

void Backfill::RunGatedRound(WalTail& tail, const GateLimits& limits) {
  database_.CheckStillInPlace();
  hooks_.before_round();
  if (!in_round()) gate_.DropMark();
  const Instant deadline = Now() + limits.in_all;
  const bool closed = gate_.Close(Now() + limits.closing);
  const auto header = index_.ReadHeader();
  planner_.NoteGate(header ? header->last_frame : tail.position().frame);
  if (!closed || !header || header->salts != tail.position().salts ||
      Bytes(header->last_frame - tail.position().frame) > limits.uncaptured_bytes ||
      !gate_.StartTimer(deadline)) {
    return gate_.Open();
  }
  while (tail.position().frame < header->last_frame && Now() < deadline) hooks_.capture_slice();
  AwaitRound(deadline);
  if (!gate_.LeaveToRound(tail.position().frame)) return;
  planner_.NoteRoundStarted(tail.position().frame);
  hooks_.offer_log();
  round_.Start(BackfillRound::Haste::kAwaited);
  if (AwaitRound(deadline)) Reap(tail);
}

bool Backfill::AwaitRound(Instant deadline) {
  if (round_.Await(deadline)) return true;
  gate_.OpenIfTimed();
  return false;
}

bool Backfill::Reap(WalTail& tail) {
  const std::optional<RoundOutcome> outcome = round_.Reap();
  if (!outcome) return false;
  planner_.NoteRoundEnded(*outcome);
  // Otherwise the mark stays until the next round: it lets the application's checkpoints give up cheaply.
  if (outcome->backfilled == tail.position().frame && !HasLaterFrames(tail.position())) {
    tail.ForgetFrames();
    gate_.DropMark();
  }
  return true;
}

// A checkpoint leaves out every page that has a frame past its limit, yet counts all up to there as
// backfilled.
bool Backfill::HasLaterFrames(const WalPosition& position) const {
  const auto header = index_.ReadHeader();
  return !header || (header->salts == position.salts && header->last_frame != position.frame);
}

// SQLite would delete the -wal with its last connection, but the daemon's stays. Returns when to call again.
Duration Backfill::TrimFile(const WalTail& tail) {
  const WalPosition at = tail.position();
  if (Bytes(at.frame) >= kWalFileBytesKept) next_trim_ = Now() + kCalmBeforeTrim;
  // Until a restart's header is on disk, recovery would lay what is left of the old frames over newer pages.
  if (!oversized_ || at.frame == 0 || in_round()) return Duration::max();
  if (Now() < next_trim_) return next_trim_ - Now();
  SyncWal();
  const bool closed = gate_.Close(Now() + kGateClosingMax);
  const absl::Cleanup reopen = [this] { gate_.Open(); };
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
  const absl::Cleanup drop = [this] { gate_.DropMark(); };
  if (!slots_.has_mark()) throw Error(Fault::kFailed, "waiting for another process's checkpoint");
  tail.MendBehind(database_.ReadHeader());
}

// An open transaction would fail on finding the index changed.
void Backfill::EndMending(WalTail& tail) {
  const WalIndexHeader mended = database_.ReadHeader();
  tail.MendAhead(mended);
  gate_.DropMark();
  const bool alone = gate_.Close(Now() + kGateClosingMax) && slots_.TakeSlot0Alone();
  const absl::Cleanup reopen = [this] {
    index_.TryLock(WalLock::kSlot0, LockMode::kShared);
    gate_.Open();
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
  // If a transaction is in the way, its process outlives this one's connection, and tidies up.
  EndMending(tail);
  SyncWal();
}

void Backfill::Finish(WalTail& tail) {
  EndHold();
  const Instant deadline = Now() + 3s;
  if (!AwaitRound(deadline)) return;
  Reap(tail);
  if (index_.backfilled() >= tail.position().frame || index_.Holder(WalLock::kCheckpoint)) return;
  StartRound(tail);
  if (AwaitRound(deadline)) Reap(tail);
}

}  // namespace redoubt
