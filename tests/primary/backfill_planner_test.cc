#include "primary/capture/backfill_planner.h"

#include <gtest/gtest.h>

#include "shared/base/units.h"

namespace redoubt {
namespace {

using enum BackfillPlanner::Action;
using enum BackfillPlanner::Checkpointer;

constexpr std::uint32_t kPageSize = 4096;
constexpr std::uint64_t kRoomyDisk = 100 * kGiB;
constexpr FrameNumber MiB(FrameNumber count) { return count * (kMiB / kPageSize); }

// What Backfill sees after one capture, and what it must then be told.
struct Turn {
  Duration after{};  // The turn before.
  bool restarted = false;
  FrameNumber captured = 0, uncaptured = 0, backfilled = 0;
  bool in_round = false, overtaken = false, unattended = false, old_reader = false;
  BackfillPlanner::Checkpointer checkpointer = kNone;
  BackfillPlanner::Action expected = kWait;
  Duration pause{};  // Of a gate or a throttle.
};

struct Script {
  const char* rule;
  std::vector<Turn> turns;
  std::uint64_t room = kRoomyDisk;
};

// A round ends with the next turn that is not `in_round`. A gate runs none, and a throttle takes all its
// time.
void Play(const Script& script) {
  BackfillPlanner planner(kPageSize, script.room);
  Instant now = Instant() + 1h;
  WalPosition at{.salts = 1};
  std::optional<FrameNumber> backfilled_before_round;
  for (const Turn& turn : script.turns) {
    SCOPED_TRACE(fmt::format("{}: turn {}", script.rule, &turn - script.turns.data()));
    now += turn.after;
    const bool ended = backfilled_before_round && !turn.in_round;
    if (ended)
      planner.NoteRoundEnded({*std::exchange(backfilled_before_round, {}), turn.backfilled, turn.overtaken});
    at = {at.salts + (turn.restarted ? 1 : 0), turn.captured};
    if (planner.IsRestart(at)) planner.NoteRestart(script.room);
    planner.NoteCapture(at, now);
    const FrameNumber head = turn.captured + turn.uncaptured;
    const auto [action, limits] =
        planner.Next({.now = now,
                      .head = head,
                      .backfilled = turn.backfilled,
                      .in_round = turn.in_round,
                      .round_just_ended = ended,
                      .checkpointer = [&] { return turn.checkpointer; },
                      .is_unattended = [&] { return turn.unattended; },
                      .has_reader_before = [&](FrameNumber) { return turn.old_reader; }});
    ASSERT_EQ(action, turn.expected);
    if (action == kRound) {
      planner.NoteRoundStarted(turn.captured);
      backfilled_before_round = turn.backfilled;
    } else if (action == kGate) {
      EXPECT_EQ(limits, (GateLimits{20ms, 500ms, 4 * kMiB + std::uint64_t{head} * kPageSize / 64}));
      planner.NoteGate(head);
      planner.NotePause(now - turn.pause, now);
    } else if (action == kThrottle) {
      EXPECT_EQ(limits, (GateLimits{turn.pause, turn.pause, UINT64_MAX}));
      planner.NoteGate(head);
      planner.NotePause(now, now + turn.pause);
      now += turn.pause;
    }
  }
}

TEST(BackfillPlanner, Rounds) {
  const Script scripts[] = {
      {"a round comes before SQLite's own checkpoint would",
       {{.captured = 899}, {.captured = 900, .expected = kRound}, {.captured = 1799, .backfilled = 900}}},
      {"frames that are yet to be captured count too",
       {{.captured = 1, .uncaptured = MiB(4), .expected = kRound}}},
      {"one round at a time", {{.captured = 900, .expected = kRound}, {.captured = 2000, .in_round = true}}},
      {"a restart begins the count again",
       {{.captured = 2000, .expected = kRound},
        {.restarted = true, .captured = 899},
        {.captured = 900, .expected = kRound}}},
      {"a second without a commit brings a round",
       {{.captured = 5},
        {.after = 999ms, .captured = 6},
        {.after = 999ms, .captured = 6},
        {.after = 1ms, .captured = 6, .expected = kRound}}},
      {"a database that nobody has open gets it sooner",
       {{.captured = 5, .unattended = true},
        {.after = 500ms, .captured = 5},
        {.captured = 5, .unattended = true, .expected = kRound}}},
      {"behind a reader, idle rounds are seldom tried",
       {{.captured = 5},
        {.after = 1s, .captured = 5, .expected = kRound},
        {.after = 4s, .captured = 5},
        {.after = 1s, .captured = 5, .expected = kRound}}},
      {"a round that was overtaken is tried again at once",
       {{.captured = 5},
        {.after = 1s, .captured = 5, .expected = kRound},
        {.captured = 5, .overtaken = true, .expected = kRound}}},
      {"capture catches up first", {{.captured = 900, .uncaptured = MiB(33)}}},
  };
  for (const Script& script : scripts) Play(script);
}

TEST(BackfillPlanner, TheApplicationsCheckpoints) {
  const Script scripts[] = {
      {"one that may date from before the restart is never let through",
       {{.captured = 900, .checkpointer = kPassive},
        {.after = 1min, .captured = 900, .checkpointer = kPassive},
        {.captured = MiB(25), .checkpointer = kPassive},
        {.captured = MiB(25), .uncaptured = MiB(5000), .checkpointer = kPassive}}},
      {"once the lock has been free, that one is gone",
       {{.captured = 1}, {.captured = 900, .checkpointer = kPassive, .expected = kRound}}},
      {"each restart needs the lock free again",
       {{.captured = 1},
        {.restarted = true, .captured = 900, .checkpointer = kPassive},
        {.captured = 900, .expected = kRound}}},
      {"one that waits for the daemon gets a round at once",
       {{.captured = 1}, {.captured = 1, .checkpointer = kHoldsWriteLock, .expected = kRound}}},
      {"even if capture is far behind",
       {{.captured = 1},
        {.captured = 1, .uncaptured = MiB(33), .checkpointer = kHoldsWriteLock, .expected = kRound}}},
      {"it is told from two threads by holding both locks for a while with no commit",
       {{.captured = 1, .checkpointer = kHoldsWriteLock},
        {.after = 29ms, .captured = 2, .checkpointer = kHoldsWriteLock},
        {.after = 29ms, .captured = 2, .checkpointer = kHoldsWriteLock},
        {.after = 1ms, .captured = 2, .checkpointer = kHoldsWriteLock, .expected = kRound}}},
      {"letting go of the write lock begins that while again",
       {{.captured = 1, .checkpointer = kHoldsWriteLock},
        {.after = 20ms, .captured = 1, .checkpointer = kPassive},
        {.after = 20ms, .captured = 1, .checkpointer = kHoldsWriteLock}}},
  };
  for (const Script& script : scripts) Play(script);
}

TEST(BackfillPlanner, Gates) {
  const Script scripts[] = {
      {"rounds close in on a writer until the gated one is brief",
       {{.captured = MiB(10), .expected = kRound},
        {.captured = MiB(10) + 400, .backfilled = MiB(10), .expected = kRound},
        {.captured = MiB(10) + 500, .backfilled = MiB(10) + 400, .expected = kGate}}},
      {"or until they stop getting shorter",
       {{.captured = MiB(10), .expected = kRound},
        {.captured = MiB(11), .backfilled = MiB(10), .expected = kRound},
        {.captured = MiB(12), .backfilled = MiB(11), .expected = kGate}}},
      {"some calm follows, with large rounds",
       {{.captured = MiB(10), .expected = kRound},
        {.captured = MiB(10), .backfilled = MiB(10), .expected = kGate},
        {.restarted = true, .captured = MiB(31)},
        {.captured = MiB(32), .expected = kRound},
        {.after = 199ms, .captured = MiB(33), .backfilled = MiB(32)},
        {.after = 1ms, .captured = MiB(33), .backfilled = MiB(32), .expected = kRound}}},
      {"the calm is 50 times as long as the pause",
       {{.captured = MiB(10), .expected = kRound},
        {.captured = MiB(10), .backfilled = MiB(10), .expected = kGate, .pause = 100ms},
        {.after = 4999ms, .restarted = true, .captured = MiB(12)},
        {.after = 1ms, .captured = MiB(13), .expected = kRound}}},
      {"a very long WAL ends the calm",
       {{.captured = MiB(10), .expected = kRound},
        {.captured = MiB(10), .backfilled = MiB(10), .expected = kGate},
        {.restarted = true, .captured = MiB(256), .expected = kRound},
        {.captured = MiB(256), .backfilled = MiB(256), .expected = kGate}}},
      {"a large backlog is never backfilled inside the gate", {{.captured = MiB(33), .expected = kRound}}},
      {"no gate is closed while a reader would undo its use",
       {{.captured = MiB(10), .expected = kRound}, {.captured = MiB(25), .expected = kRound}}},
  };
  for (const Script& script : scripts) Play(script);
}

TEST(BackfillPlanner, Throttles) {
  const Script scripts[] = {
      {"the pause grows with the WAL, up to a limit",
       {{.captured = 1, .uncaptured = MiB(4095)},
        {.captured = 1, .uncaptured = MiB(4096), .expected = kThrottle, .pause = 500ms},
        {.after = 1s, .captured = 1, .uncaptured = MiB(8192), .expected = kThrottle, .pause = 1s},
        {.after = 1s, .captured = 1, .uncaptured = MiB(40'000), .expected = kThrottle, .pause = 4s}}},
      {"the application gets a turn between two",
       {{.captured = 1, .uncaptured = MiB(4096), .expected = kThrottle, .pause = 500ms},
        {.after = 499ms, .captured = 1, .uncaptured = MiB(8192)},
        {.after = 1ms, .captured = 1, .uncaptured = MiB(8192), .expected = kThrottle, .pause = 1s}}},
      {"a WAL that has stopped growing is left alone",
       {{.captured = 1, .uncaptured = MiB(4096), .expected = kThrottle, .pause = 500ms},
        {.after = 1min, .captured = 1, .uncaptured = MiB(4127)}}},
      {"it is in vain behind an old reader", {{.captured = 1, .uncaptured = MiB(4096), .old_reader = true}}},
      {"and against huge transactions", {{.captured = MiB(129), .uncaptured = MiB(4096)}}},
      {"a small disk overflows sooner",
       {{.captured = 1, .uncaptured = MiB(99)},
        {.captured = 1, .uncaptured = MiB(100), .expected = kThrottle, .pause = 500ms}},
       800 * kMiB},
  };
  for (const Script& script : scripts) Play(script);
}

}  // namespace
}  // namespace redoubt
