#include "shared/shipping/stamp.h"

#include <algorithm>

namespace redoubt {
namespace {

constexpr Duration kStampOverdue = 1100ms;  // They come each second.
constexpr Duration kOneWayMax = 250ms, kSlowTransit = 5ms;
constexpr std::int64_t kDriftOneIn = 5000;
constexpr std::int64_t kStampedMax = 1LL << 56;  // Far from overflowing.

}  // namespace

void ClockEcho::Hear(std::int64_t clock) {
  if (clock > 0 && clock < kStampedMax) ahead_by_ = clock - Now().time_since_epoch().count();
}

std::int64_t ClockEcho::Least() const {
  const std::int64_t ahead_by = ahead_by_;
  return ahead_by == kUnknown ? 0 : Now().time_since_epoch().count() + ahead_by;
}

Duration Currency::Span(std::int64_t microseconds) {
  return Duration(std::clamp<std::int64_t>(microseconds, 0, kStampedMax));
}

// Each bound comes from the quickest message so far, and widens as the clocks may drift. In doubt, the stamp
// is taken to be older.
Instant Currency::Place(const Stamp& stamp, Instant now) {
  if (stamp.echo == Instant()) return now;
  Gap gap{std::min(stamp.echo, now) - stamp.clock, now - stamp.clock, now};
  if (gap_) {
    const Duration drift = (now - gap_->as_of) / kDriftOneIn;
    const Gap both{std::max(gap.least, gap_->least - drift), std::min(gap.most, gap_->most + drift), now};
    if (both.least <= both.most) gap = both;  // Else a machine was suspended.
  }
  gap_ = gap;
  doubt_ = std::min((gap.most - gap.least) / 2, kOneWayMax);
  return stamp.clock + gap.least + doubt_;
}

void Currency::NoteStamp(const Stamp& stamp, Lsa shown, Instant now, WallTime wall_now) {
  stamped_ = Place(stamp, now);
  transit_ = now - stamped_;
  clock_offset_ = stamp.now - (wall_now - transit_);
  silence_ = stamp.silence;
  arrears_ = {std::max(stamp.arrears.behind, stamp.silence), stamp.arrears.uncaptured};
  const Lateness& late = stamp.arrears.late;
  if (late.until <= shown) return;
  const Instant since = stamped_ - (stamp.clock - late.since);
  late_ = {late.until, shown < late_.until ? std::min(late_.since, since) : since};
}

void Currency::NoteCaughtUp() {
  complete_to_ = std::max(complete_to_.value_or(Instant::min()), stamped_ - arrears_.behind);
}

void Currency::NoteCompleteTo(WallTime time, Duration least_age, Instant now, WallTime wall_now) {
  const Duration age = wall_now + clock_offset_ - time;
  // A time in the future is from before the clock was set back, and tells nothing.
  if (age > -kOneWayMax)
    complete_to_ = std::max(complete_to_.value_or(Instant::min()), now - std::max(age, least_age));
}

Currency::Missing Currency::Judge(bool lacking, Instant now) const {
  const Duration unheard = now - stamped_;
  const bool source_is_behind = arrears_.behind >= kArrearsWorthTelling;
  Missing missing{.at_most = std::max(now - complete_to_.value_or(stamped_), Duration(1))};
  if (source_is_behind) missing.at_most = std::max(missing.at_most, arrears_.behind + unheard);
  if (lacking || source_is_behind || unheard > kStampOverdue) {
    missing.likely = missing.at_most;
  } else if (transit_ > kSlowTransit && now < last_commit_ + 1s) {
    missing.likely = std::min(transit_, missing.at_most);  // More are probably on their way.
  }
  if (arrears_.uncaptured >= kArrearsWorthTelling && unheard <= kStampOverdue)
    missing.uncaptured = std::min(arrears_.uncaptured + unheard, missing.likely);
  return missing;
}

}  // namespace redoubt
