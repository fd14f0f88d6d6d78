#include "shared/base/units.h"

#include <gtest/gtest.h>

#include "shared/base/error.h"
#include "shared/base/log_output.h"

namespace redoubt {
namespace {

TEST(Units, Durations) {
  const std::pair<const char*, Duration> good[] = {{"250ms", 250ms},   {"1h30m", 90min},      {"7d", 168h},
                                                   {" 1.5 H ", 90min}, {"15 minutes", 15min}, {"0", 0s}};
  for (const auto& [text, value] : good) EXPECT_EQ(ParseDuration(text), value) << text;
  for (const char* bad : {"", "30", "-1s", "1x", "s", "1e9d", "99999999d", "1,5h", "nan s"}) {
    EXPECT_THROW(ParseDuration(bad), Error) << bad;
  }
  EXPECT_EQ(FormatDuration(3240us), "3.2 ms");
  EXPECT_EQ(FormatDuration(4min), "4 min");
}

TEST(Units, Sizes) {
  const std::pair<const char*, std::uint64_t> good[] = {
      {"4096", 4096}, {"64KiB", 65536}, {"10 gib", 10 * kGiB}, {"500MB", 500'000'000}, {"1.5M", 1536 * kKiB}};
  for (const auto& [text, value] : good) EXPECT_EQ(ParseSize(text), value) << text;
  for (const char* bad : {"", "-1", "1XB", "1GiB1", "1,000", "99999999TiB"}) {
    EXPECT_THROW(ParseSize(bad), Error) << bad;
  }
  EXPECT_EQ(FormatSize(1536 * kMiB), "1.5 GiB");
  EXPECT_EQ(FormatSize(12), "12 B");
}

TEST(Units, Times) {
  const WallTime now = ParseTime("2026-03-01T14:20:00Z", {});
  for (const char* text :
       {"2026-03-01T14:05:00Z", "2026-03-01t14:05:00z", "2026-03-01 15:05+01:00", "2026-03-01 09:05:00 -0500",
        "2026-03-01 14:05 UTC", "2026-03-01 15:05 Europe/Paris", "15m ago", " 15 minutes AGO "}) {
    EXPECT_EQ(FormatTime(ParseTime(text, now)), "2026-03-01T14:05:00.000000Z") << text;
  }
  EXPECT_EQ(ParseTime(FormatTime(now + 123456us), now), now + 123456us);
  for (const char* bad :
       {"", "yesterday", "01/03/2026", "26-03-01 14:05", "2026-02-30 10:00", "infinite-future",
        "2026-03-01 14:05 CST", "2026-03-29 02:30 Europe/Paris", "2026-10-25 02:30 Europe/Paris"}) {
    EXPECT_THROW(ParseTime(bad, now), Error) << bad;
  }
}

TEST(RepeatFilter, ThinsAnHourOfOneErrorAndCountsWhatItHeld) {
  RepeatFilter filter;
  std::uint64_t shown = 0, held = 0;
  Instant now = Now();
  for (int tick = 0; tick < 36000; ++tick, now += 100ms) {
    if (const auto before = filter.Admit("app", fmt::format("silent for {} s", tick / 10), now)) {
      ++shown;
      held += *before;
    }
  }
  EXPECT_LT(shown, 25U);
  EXPECT_EQ(filter.Admit("other", "silent for 1 s", now), 0U);
  EXPECT_EQ(filter.Admit("app", "the disk is full", now), 0U);
  EXPECT_EQ(shown + held + filter.Admit("app", "silent for 1 s", now + 1h).value(), 36000U);
}

}  // namespace
}  // namespace redoubt
