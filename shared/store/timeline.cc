#include "shared/store/timeline.h"

#include <algorithm>

namespace redoubt {
namespace {

constexpr Duration kGrain = 50ms;

}  // namespace

std::vector<LogTimeline::Mark>::const_iterator LogTimeline::FirstFrom(Lsa lsa) const {
  return std::ranges::lower_bound(marks_, lsa, {}, &Mark::lsa);
}

void LogTimeline::Add(Mark mark) {
  auto last = FirstFrom(mark.lsa);
  if (last != marks_.end() && last->time <= mark.time) return;
  auto first = last;
  if (last != marks_.end() && last->lsa == mark.lsa) ++last;
  while (first != marks_.begin() && (first - 1)->time >= mark.time) --first;
  if (first - marks_.begin() >= 2 && mark.time - (first - 2)->time <= kGrain) --first;
  marks_.insert(marks_.erase(first, last), mark);
}

bool LogTimeline::Cut(Lsa end) {
  if (marks_.empty() || marks_.back().lsa <= end) return false;
  const auto first = FirstFrom(end);
  const Mark last{end, first->time};
  marks_.erase(first, marks_.end());
  marks_.push_back(last);
  return true;
}

void LogTimeline::Thin(Duration now, Duration delay) {
  if (marks_.size() < 3) return;
  std::size_t kept = 1;
  for (std::size_t at = 1; at + 1 < marks_.size(); ++at) {
    const Duration next = marks_[at + 1].time, age = now - next;
    const Duration allowed = age < delay ? std::min(age / 64, delay / 4096) : age / 64;
    if (next - marks_[kept - 1].time > allowed) marks_[kept++] = marks_[at];
  }
  marks_[kept++] = marks_.back();
  marks_.resize(kept);
}

std::optional<Duration> LogTimeline::Reached(Lsa lsa) const {
  const auto mark = FirstFrom(lsa);
  return mark == marks_.end() ? std::nullopt : std::optional(mark->time);
}

std::optional<Duration> LogTimeline::Before(Lsa lsa) const {
  const auto mark = FirstFrom(lsa);
  return mark == marks_.begin() ? std::nullopt : std::optional((mark - 1)->time);
}

}  // namespace redoubt
