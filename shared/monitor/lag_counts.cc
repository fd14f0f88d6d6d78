#include "shared/monitor/lag_counts.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace redoubt {
namespace {

constexpr auto kBounds = [] {
  constexpr std::array<std::int64_t, 10> kSteps = {100, 125, 160, 200, 250, 320, 400, 500, 630, 800};
  std::array<Duration, LagCounts::kBuckets - 1> bounds{};
  std::int64_t scale = 1;
  for (std::size_t bucket = 0; bucket < bounds.size(); ++bucket) {
    bounds[bucket] = Duration(kSteps[bucket % kSteps.size()] * scale / 10);
    if (bucket % kSteps.size() == kSteps.size() - 1) scale *= 10;
  }
  return bounds;
}();

}  // namespace

Duration LagCounts::BoundOf(std::size_t bucket) { return kBounds[std::min(bucket, kBounds.size() - 1)]; }

void LagCounts::Count(Duration lag, std::uint64_t commits) {
  lag = std::max(lag, Duration());
  counts_[std::ranges::lower_bound(kBounds, lag) - kBounds.begin()] += commits;
  sum_ += lag * static_cast<std::int64_t>(commits);
}

LagCounts LagCounts::Since(const LagCounts& earlier) const {
  LagCounts later = *this;
  for (std::size_t bucket = 0; bucket < kBuckets; ++bucket) later.counts_[bucket] -= earlier.counts_[bucket];
  later.sum_ -= earlier.sum_;
  return later;
}

std::uint64_t LagCounts::UpTo(std::size_t bucket) const {
  return std::accumulate(counts_.begin(), counts_.begin() + bucket + 1, std::uint64_t{0});
}

Duration LagCounts::Quantile(double share) const {
  double rank = share * static_cast<double>(total());
  for (std::size_t bucket = 0; bucket < kBuckets; ++bucket) {
    const auto here = static_cast<double>(counts_[bucket]);
    if (here > 0 && rank <= here) {
      const Duration low = bucket == 0 ? Duration() : BoundOf(bucket - 1);
      return low + Duration(std::llround(static_cast<double>((BoundOf(bucket) - low).count()) * rank / here));
    }
    rank -= here;
  }
  return {};
}

}  // namespace redoubt
