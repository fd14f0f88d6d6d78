#pragma once

#include <array>
#include <cstdint>

#include "shared/base/clock.h"

namespace redoubt {

// How many commits had each lag, in ten steps to a power of ten, from 10 µs to over two hours.
class LagCounts {
 public:
  static constexpr std::size_t kBuckets = 91;  // The last has no bound.

  static Duration BoundOf(std::size_t bucket);
  // The coarser bounds that Prometheus gets, as buckets.
  static constexpr std::array<std::size_t, 18> kExported = {14, 17, 20, 24, 27, 30, 34, 37, 40,
                                                            44, 47, 50, 54, 57, 60, 67, 70, 80};

  void Count(Duration lag, std::uint64_t commits = 1);
  void AddToBucket(std::size_t bucket, std::uint64_t commits) { counts_.at(bucket) += commits; }
  // What was counted since this was `earlier`.
  LagCounts Since(const LagCounts& earlier) const;

  std::uint64_t in(std::size_t bucket) const { return counts_[bucket]; }
  std::uint64_t UpTo(std::size_t bucket) const;
  std::uint64_t total() const { return UpTo(kBuckets - 1); }
  Duration sum() const { return sum_; }
  // Within an eighth or so. 0 if nothing was counted.
  Duration Quantile(double share) const;

 private:
  std::array<std::uint64_t, kBuckets> counts_{};
  Duration sum_{};
};

}  // namespace redoubt
