#include "shared/shipping/stamp.h"

#include <gtest/gtest.h>

#include <deque>
#include <random>

namespace redoubt {
namespace {

// A source whose clocks are far from the follower's and drift, behind a link whose delay rises and falls.
TEST(Currency, IsNeverFarFromTheTruthWhateverTheClocksAndTheLink) {
  for (unsigned seed = 0; seed < 50; ++seed) {
    std::mt19937_64 chance(seed);
    const auto up_to = [&](Duration most) { return Duration(chance() % (most.count() + 1)); };
    const Duration monotonic_lead = up_to(1000h), wall_lead = up_to(2h) - 1h, one_way = up_to(40ms);
    const auto drift = static_cast<std::int64_t>(chance() % 200) - 100;  // In millionths.
    const Instant start = Now();
    const auto wall = [&](Instant at) { return WallTime(at - start + 500000h); };

    Currency currency;
    std::deque<std::pair<Instant, Instant>> in_flight;  // When each arrives, and when it was made.
    Duration queue{};
    Instant newest_here = start;
    for (Instant now = start; now < start + 20min; now += 100ms) {
      if ((now - start) % 1s == 0s) {
        const bool congested = (now - start) / 2min % 2 == 1;
        queue = std::max(queue + (congested ? up_to(900ms) : -up_to(1s)), 0us);
        in_flight.emplace_back(now + one_way + queue, now);
      }
      for (; !in_flight.empty() && in_flight.front().first <= now; in_flight.pop_front()) {
        const auto [arrived, made] = in_flight.front();
        const Instant clock = made + monotonic_lead + (made - start) * drift / 1000000;
        currency.NoteStamp({wall(made) + wall_lead, clock, made - one_way}, {}, arrived, wall(arrived));
        currency.NoteCaughtUp();
        newest_here = made;
        ASSERT_LT(std::chrono::abs(currency.clock_offset() - wall_lead), 200ms) << "seed " << seed;
      }
      const Currency::Missing missing = currency.Judge(false, now);
      ASSERT_GT(missing.at_most, now - newest_here - 200ms) << "seed " << seed;
      ASSERT_LT(missing.at_most, now - newest_here + 200ms) << "seed " << seed;
      ASSERT_TRUE(now - newest_here < 1300ms || missing.likely == missing.at_most) << "seed " << seed;
    }
  }
}

TEST(Currency, CountsWhatItsSourceLacks) {
  const Instant now = Now();
  Currency currency;
  currency.NoteStamp({WallNow(), now, now, {}, {1ms, 1ms}}, {}, now, WallNow());
  currency.NoteCaughtUp();
  EXPECT_EQ(currency.Judge(false, now + 900ms).likely, 0s) << "that commit has long arrived";
  currency.NoteStamp({WallNow(), now + 1s, now + 1s, {}, {30s, 20s}}, {}, now + 1s, WallNow());
  const Currency::Missing missing = currency.Judge(false, now + 1500ms);
  EXPECT_EQ(missing.likely, 30500ms);
  EXPECT_EQ(missing.uncaptured, 20500ms);
}

}  // namespace
}  // namespace redoubt
