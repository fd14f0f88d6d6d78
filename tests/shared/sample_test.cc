#include "shared/monitor/sample.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

namespace redoubt {
namespace {

const WallTime kStart{500000h};

TEST(LagCounts, GiveQuantilesWithinAnEighth) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937_64 chance(seed);
    std::lognormal_distribution<double> microseconds(6 + seed / 2.0, 1);
    LagCounts counts;
    std::vector<Duration> lags(20000);
    for (Duration& lag : lags) counts.Count(lag = Duration(std::llround(microseconds(chance))));
    std::ranges::sort(lags);
    for (const double share : {0.5, 0.99}) {
      const double truth = Seconds(lags[static_cast<std::size_t>(share * 20000)]);
      EXPECT_NEAR(Seconds(counts.Quantile(share)), truth, truth / 8) << "seed " << seed;
    }
    for (const std::size_t bucket : LagCounts::kExported)
      EXPECT_EQ(counts.UpTo(bucket),
                std::ranges::upper_bound(lags, LagCounts::BoundOf(bucket)) - lags.begin());
  }
}

TEST(Samples, OfABusyFortnightStayFewAndKeepAWeekWithItsWorstMoments) {
  std::vector<Sample> kept;
  constexpr Duration kRun = 14 * 24h, kStep = 10s;
  for (Duration at{}; at < kRun; at += kStep) {
    const bool incident = at == kRun - 6 * 24h;
    Sample sample{.start = kStart + at, .span = kStep, .commits = 1, .lag = incident ? 39s : 2ms};
    sample.unhealthy = incident ? kStep : 0s;
    kept.push_back(*DecodeSample(EncodeSample(sample)));
    if (at % 6h == 0s) kept = ThinByAge(std::move(kept));
  }
  kept = ThinByAge(std::move(kept));
  EXPECT_LT(kept.size(), 3500U);
  EXPECT_LE(kept.front().start, kStart + kRun - 7 * 24h);
  EXPECT_GT(kept.front().start, kStart + kRun - 7 * 24h - 1h);

  const std::vector<Sample> shown = SamplesIn(kept, kStart + kRun - 7 * 24h, kStart + kRun, 600);
  EXPECT_LT(shown.size(), 700U);
  Sample all = shown.front();
  for (const Sample& sample : std::span(shown).subspan(1)) all.Absorb(sample);
  EXPECT_EQ(all.commits, static_cast<std::uint64_t>(all.span / kStep));
  EXPECT_EQ(all.lag, 39s);
  EXPECT_EQ(all.unhealthy, kStep);
}

TEST(Samples, OutliveAClockThatIsSetAheadAndKeepTheirGaps) {
  const std::vector<Sample> samples = {{.start = kStart, .span = 1h},
                                       {.start = kStart + 1h + 30s, .span = 1h},
                                       {.start = kStart + 1000 * 24h, .span = 1s}};
  EXPECT_EQ(ThinByAge(samples).size(), 3U);
}

TEST(Samples, ThatAreCutShortAreLeftOut) {
  const std::string bytes = EncodeSample({.start = kStart, .followers = {{"b", 1s}}, .buckets = {{7, 2}}});
  for (std::size_t size = 0; size < bytes.size(); ++size) EXPECT_FALSE(DecodeSample(bytes.substr(0, size)));
}

}  // namespace
}  // namespace redoubt
