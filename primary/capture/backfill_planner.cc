#include "primary/capture/backfill_planner.h"

#include <algorithm>
#include <utility>

#include "primary/capture/repose.h"
#include "shared/base/units.h"
#include "shared/sqlite/read_slots.h"

namespace redoubt {
namespace {

// Under SQLite's 1,000, from where each of the application's commits would try a checkpoint in vain.
constexpr FrameNumber kRoundFrames = 900;
constexpr std::uint64_t kRoundBytes = 4 * kMiB;
// From here on, rounds follow each other at once, each shorter than the last, so that the gated one is brief.
constexpr std::uint64_t kClosingInBytes = 10 * kMiB;
// But the application first gets some calm, in which rounds are large, unless the WAL grows very long.
constexpr Duration kCalmBetweenGates =
    200ms;  // More makes the WAL grow, and flushes of a growing file are slow.
constexpr int kCalmForEachPause = 50;
constexpr std::uint64_t kCalmRoundBytes = 32 * kMiB, kCalmBytesMax = 256 * kMiB;
constexpr FrameNumber kBriefRoundFrames = 100;
// How much may be backfilled inside the gate. It rises with the WAL's length.
constexpr std::uint64_t kGateBacklogMin = 4 * kMiB, kGateBacklogMax = 32 * kMiB, kWalForEachBacklog = 64;
constexpr Duration kGateClosedMax = 500ms;
// A burst may grow the WAL this far before the application is slowed down to the daemon's pace.
constexpr std::uint64_t kOverflowBytes = 4 * kGiB, kThrottledTransactionBytesMax = 128 * kMiB;
// A waiting transaction gives up after 10 s, and by then it sleeps a third of a second between tries.
constexpr Duration kThrottleMax = 4s, kOpenBetweenThrottles = 500ms;
constexpr Duration kIdleBeforeRound = 1s, kIdleRoundRetry = 5s;

// On a small disk a burst would take the application's own space.
std::uint64_t OverflowBytesFor(std::uint64_t room_bytes) {
  return std::clamp(room_bytes / 8, kClosingInBytes, kOverflowBytes);
}

}  // namespace

BackfillPlanner::BackfillPlanner(std::uint32_t page_size, std::uint64_t room_bytes)
    : page_size_(page_size), overflow_bytes_(OverflowBytesFor(room_bytes)), left_after_round_(kUnusedMark) {}

void BackfillPlanner::NoteRestart(std::uint64_t room_bytes) {
  overflow_bytes_ = OverflowBytesFor(room_bytes);
  captured_.frame = last_round_ = last_gate_ = last_throttle_ = 0;
  checkpoint_lock_seen_free_ = readers_in_the_way_ = false;
}

void BackfillPlanner::NoteCapture(const WalPosition& captured, Instant now) {
  if (captured != captured_) last_growth_ = now;
  just_captured_bytes_ = Bytes(captured.frame - std::exchange(captured_, captured).frame);
}

void BackfillPlanner::NoteRoundEnded(const RoundOutcome& outcome) {
  readers_in_the_way_ = !outcome.overtaken && outcome.backfilled == outcome.backfilled_before &&
                        outcome.backfilled < last_round_;
}

void BackfillPlanner::NotePause(Instant start, Instant end) {
  next_gate_ = end + std::max<Duration>(kCalmBetweenGates, kCalmForEachPause * (end - start));
  next_throttle_ = end + std::min<Duration>(end - start, kOpenBetweenThrottles);
}

BackfillPlanner::Plan BackfillPlanner::Next(const Facts& facts) {
  // SQLite before 3.51.3 loses commits if a checkpoint that began before a restart goes on after it. Slot 0
  // stops such a one, and it is gone once the lock has been free.
  if (!checkpoint_lock_seen_free_) checkpoint_lock_seen_free_ = facts.checkpointer() == Checkpointer::kNone;

  if (const Duration pause = ThrottleIfOverflowing(facts); pause > Duration())
    return {Action::kThrottle, {.closing = pause, .in_all = pause, .uncaptured_bytes = UINT64_MAX}};
  if (Bytes(facts.head - captured_.frame) > kGateBacklogMax)  // A round would first have to capture all that.
    return {!facts.in_round && ApplicationAwaitsCheckpoint(facts) ? Action::kRound : Action::kWait};
  return GateOrRound(facts);
}

// The longer the WAL, the greater the share of time that the gate is closed, until the daemon keeps up.
// Returns for how long to close it, or zero.
Duration BackfillPlanner::ThrottleIfOverflowing(const Facts& facts) {
  const FrameNumber head = facts.head;
  const bool growing =
      Bytes(head - std::min(head, last_throttle_)) >= std::min(kGateBacklogMax, overflow_bytes_ / 2);
  if (Bytes(head) < overflow_bytes_ || !growing || facts.now < next_throttle_ || !checkpoint_lock_seen_free_)
    return {};
  last_throttle_ = head;
  // Holding the application back would achieve nothing.
  const std::uint64_t recent_bytes = std::min(kThrottledTransactionBytesMax, overflow_bytes_ / 2);
  if (just_captured_bytes_ > kThrottledTransactionBytesMax ||
      facts.has_reader_before(head - recent_bytes / page_size_))
    return {};
  return std::min<Duration>(kGateClosedMax * (Bytes(head) / kMiB) / (overflow_bytes_ / kMiB), kThrottleMax);
}

BackfillPlanner::Plan BackfillPlanner::GateOrRound(const Facts& facts) {
  const auto bytes = [&](FrameNumber since) { return Bytes(facts.head - std::min(since, facts.head)); };
  const std::uint64_t backlog_max =
      std::min(kGateBacklogMin + bytes(0) / kWalForEachBacklog, kGateBacklogMax);
  const bool may_gate = checkpoint_lock_seen_free_ && bytes(facts.backfilled) <= backlog_max;
  const bool is_long = bytes(0) >= kClosingInBytes && !readers_in_the_way_;
  const bool is_calm =
      is_long && facts.now < next_gate_ && bytes(0) < std::min(kCalmBytesMax, overflow_bytes_ / 2);
  const bool closing_in = is_long && !is_calm && bytes(last_gate_) >= kRoundBytes / 2;
  const FrameNumber left = captured_.frame - std::min(facts.backfilled, captured_.frame);
  const bool close_enough =
      facts.round_just_ended && (left <= kBriefRoundFrames || left >= std::exchange(left_after_round_, left));
  if (!closing_in) left_after_round_ = kUnusedMark;
  if (may_gate && closing_in && close_enough) {
    return {
        Action::kGate,
        {.closing = ReadSlots::kGateClosingMax, .in_all = kGateClosedMax, .uncaptured_bytes = backlog_max}};
  }
  if (facts.in_round) return {};

  const bool grown = is_calm ? bytes(last_round_) >= kCalmRoundBytes
                             : closing_in || captured_.frame - last_round_ >= kRoundFrames ||
                                   bytes(last_round_) >= kRoundBytes;
  const bool idle = IsIdle(facts);
  if (!(checkpoint_lock_seen_free_ && (grown || idle)) && !ApplicationAwaitsCheckpoint(facts)) return {};
  if (idle) next_idle_round_ = facts.now + kIdleRoundRetry;
  return {Action::kRound};
}

// An application that has closed the database may be about to copy or replace its file.
bool BackfillPlanner::IsIdle(const Facts& facts) const {
  const Duration quiet = facts.now - last_growth_;
  return (!readers_in_the_way_ || facts.now >= next_idle_round_) &&
         (quiet >= kIdleBeforeRound || (quiet >= Repose::kIdleWhenUnattended && facts.is_unattended()));
}

// A checkpoint that holds both locks waits for ours until its timeout.
bool BackfillPlanner::ApplicationAwaitsCheckpoint(const Facts& facts) {
  if (facts.checkpointer() != Checkpointer::kHoldsWriteLock) {
    application_waits_since_ = Instant::max();
    return false;
  }
  // Two threads of one process look the same, but not for this long with no commit.
  constexpr Duration kUnmistakable = 30ms;
  application_waits_since_ = std::min(application_waits_since_, facts.now);
  return checkpoint_lock_seen_free_ ||
         facts.now - std::max(application_waits_since_, last_growth_) >= kUnmistakable;
}

}  // namespace redoubt
