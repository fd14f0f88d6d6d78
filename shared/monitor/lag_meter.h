#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <span>

#include "shared/log/lsa.h"
#include "shared/monitor/lag_counts.h"

namespace redoubt {

namespace v1 {
class DatabaseStatus;
}

// A commit's way: into the primary's log, to a follower, and in front of its readers.
enum LagStage : std::size_t { kCaptureStage, kShippingStage, kApplyingStage, kAllStages };
using StageCounts = std::array<LagCounts, kAllStages + 1>;

struct TimedCommit {
  Lsa lsa;
  WallTime time;
};

// Measures the lag of every commit that passes through one database on this node. Thread-safe.
class LagMeter {
 public:
  // On a primary, for commits that can now be shipped.
  void NoteCaptured(Duration lag, std::uint64_t commits);

  // On a follower. The times are by the primary's clock, and `captured` is 0 if it is not known.
  void NoteArrival(Lsa end, WallTime captured, WallTime arrived);
  void NoteShown(std::span<const TimedCommit> commits, WallTime now);

  // What was counted since the last call, or null if nothing was.
  std::unique_ptr<StageCounts> TakeNew();
  void Describe(v1::DatabaseStatus& status);

 private:
  struct Arrival {
    Lsa end;
    WallTime captured, arrived;
  };
  // An idle database has none.
  struct Counts {
    StageCounts all, taken, half_a_minute_ago, a_minute_ago;
    Instant aged_at = Now();
  };

  // These need the mutex held.
  StageCounts& All();
  void Age();

  std::mutex mutex_;
  std::deque<Arrival> arrivals_;
  std::unique_ptr<Counts> counts_;
  bool has_new_ = false;
};

}  // namespace redoubt
