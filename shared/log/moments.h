// Which commit a time of day stands for, in a log whose primary's clock may have been wrong for a while.
#pragma once

#include <optional>
#include <vector>

#include "shared/log/log_reader.h"

namespace redoubt {

// The time to log after `last`. A small step back, as NTP makes, is waited out, so it makes nothing
// ambiguous.
constexpr WallTime NextLogTime(WallTime last, WallTime clock) {
  return clock < last && last - clock <= 2s ? last : clock;
}

struct MomentMatches {
  // Each may have been the last commit at that moment. In log order; an LSA of 0 means before the first.
  std::vector<Commit> commits;
  std::optional<Commit> at_end;  // The last commit, if the log's last time is no later than the moment.
  bool clock_went_back = false;
};

// Is given a log's times in order. A moment matches wherever they pass over it, except in a leap of the clock
// that another leap undid: that time never passed. A moment that truly passed while the clock was off in
// this way matches the commits at both ends of the episode.
class MomentSearch {
 public:
  // The log stands at `time`, and `commit` is its last so far.
  MomentSearch(WallTime moment, WallTime time, const Commit& commit);

  // The next record that has a time, and the last commit as of that record.
  void Read(WallTime time, const Commit& commit);
  // The same, past records that were not read.
  void SkipTo(WallTime time, const Commit& commit);
  // A log that ends later than `now` is taken to be written by a clock that is still wrong.
  MomentMatches Finish(WallTime now);

 private:
  struct Leap {
    WallTime from, to;
    Duration run{};  // How long the clock had run steadily, in all, before it.
    Commit commit;   // The last before it.
  };

  void MatchInside(std::size_t leap);

  const WallTime moment_;
  WallTime time_;
  Commit commit_;
  Duration run_{};
  std::vector<Leap> leaps_;
  MomentMatches matches_;
};

// Searches a log that ends in the state `end`, from `from` on, which is a commit or else the log's start. It
// reads the last segment, and those whose times at either end lie around the moment or go back. Reading goes
// on at one of `resumptions` after damage, which is thrown only if the moment lies in what was lost.
MomentMatches FindMoment(const LogFolder& folder, const LogState& end, WallTime moment,
                         const std::optional<Commit>& from = {}, const std::vector<Commit>& resumptions = {});

}  // namespace redoubt
