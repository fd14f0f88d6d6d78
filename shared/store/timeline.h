#pragma once

#include <optional>
#include <vector>

#include "shared/base/clock.h"
#include "shared/log/lsa.h"

namespace redoubt {

// When a log reached each place, by a clock that never jumps. It may take a place for younger than it is,
// never for older. Times are readings of that clock.
class LogTimeline {
 public:
  struct Mark {
    Lsa lsa;
    Duration time{};  // The log had reached `lsa` by then.
  };

  void Add(Mark mark);
  // The log ends at `end`. False if no mark lay beyond.
  bool Cut(Lsa end);
  // Merges marks, at a cost of a 64th of their age, and of less while they are younger than `delay`.
  void Thin(Duration now, Duration delay);

  // By when the log had reached `lsa`, if it is known to have.
  std::optional<Duration> Reached(Lsa lsa) const;
  // The time of the last mark before `lsa`.
  std::optional<Duration> Before(Lsa lsa) const;
  // In the order of both their LSAs and their times.
  const std::vector<Mark>& marks() const { return marks_; }
  std::vector<Mark>::const_iterator FirstFrom(Lsa lsa) const;

 private:
  std::vector<Mark> marks_;
};

}  // namespace redoubt
