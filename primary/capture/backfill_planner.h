#pragma once

#include <functional>

#include "primary/capture/wal_tail.h"
#include "shared/base/clock.h"

namespace redoubt {

struct GateLimits {
  Duration closing{}, in_all{};
  std::uint64_t uncaptured_bytes = 0;  // With more than this to capture, the gate opens again at once.
  friend bool operator==(const GateLimits&, const GateLimits&) = default;
};

struct RoundOutcome {
  FrameNumber backfilled_before = 0, backfilled = 0;
  bool overtaken = false;  // It let no checkpoint through, for another reason than readers.
};

// Decides when Backfill runs a round, and when it gates one. It reads no clock and no file.
class BackfillPlanner {
 public:
  // A FULL, RESTART or TRUNCATE checkpoint holds the write lock too.
  enum class Checkpointer { kNone, kPassive, kHoldsWriteLock };

  struct Facts {
    Instant now;
    FrameNumber head = 0, backfilled = 0;  // The head is the WAL's last frame, captured or not.
    bool in_round = false, round_just_ended = false;
    // Each of these costs system calls, so it is asked only if the plan depends on it.
    std::function<Checkpointer()> checkpointer;
    std::function<bool()> is_unattended;
    std::function<bool(FrameNumber)> has_reader_before;
  };

  enum class Action { kWait, kRound, kGate, kThrottle };  // A throttle is a long gate.
  struct Plan {
    Action action = Action::kWait;
    GateLimits limits;
  };

  // `room_bytes` is how large the -wal could get before the disk is full.
  BackfillPlanner(std::uint32_t page_size, std::uint64_t room_bytes);

  // After each capture: first NoteRestart if IsRestart, and then NoteCapture.
  bool IsRestart(const WalPosition& captured) const { return captured.salts != captured_.salts; }
  void NoteRestart(std::uint64_t room_bytes);
  void NoteCapture(const WalPosition& captured, Instant now);
  // Only while a round is under way, or something captured is not yet backfilled.
  Plan Next(const Facts& facts);

  // What came of the plans.
  void NoteRoundStarted(FrameNumber captured) { last_round_ = captured; }
  void NoteRoundEnded(const RoundOutcome& outcome);
  void NoteGate(FrameNumber head) { last_gate_ = head; }
  // The application was held up for this long.
  void NotePause(Instant start, Instant end);
  bool readers_in_the_way() const { return readers_in_the_way_; }

 private:
  std::uint64_t Bytes(FrameNumber frames) const { return std::uint64_t{frames} * page_size_; }
  Duration ThrottleIfOverflowing(const Facts& facts);
  Plan GateOrRound(const Facts& facts);
  bool IsIdle(const Facts& facts) const;
  bool ApplicationAwaitsCheckpoint(const Facts& facts);

  const std::uint32_t page_size_;
  std::uint64_t overflow_bytes_, just_captured_bytes_ = 0;
  WalPosition captured_;
  Instant last_growth_, next_idle_round_, next_gate_, next_throttle_,
      application_waits_since_ = Instant::max();
  FrameNumber last_round_ = 0, last_gate_ = 0, last_throttle_ = 0, left_after_round_;
  bool checkpoint_lock_seen_free_ = false, readers_in_the_way_ = false;
};

}  // namespace redoubt
