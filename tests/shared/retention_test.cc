#include <gtest/gtest.h>

#include "shared/store/retention.h"

namespace redoubt {
namespace {

// Ten segments of ten pages from page 10 on, and snapshots in the first, the fourth and the eighth.
TEST(Retention, Plans) {
  const auto page = Lsa::OfPage;
  const WallTime now(100h);
  const struct {
    const char* rule;
    Duration window;
    std::uint64_t cap_pages, hold, pinned, log_from, snapshots_from;
    bool drops_hold;
  } cases[] = {
      {"the window keeps the last snapshot before it", 50h, 1000, 109, 1000, 40, 45, false},
      {"a long window keeps all", 500h, 1000, 109, 1000, 10, 15, false},
      {"the newest snapshot stays, however old", 1h, 1000, 109, 1000, 80, 85, false},
      {"a follower keeps log, but no snapshot", 1h, 1000, 25, 1000, 20, 85, false},
      {"the cap beats the window and a follower", 500h, 45, 25, 1000, 70, 70, true},
      {"the cap spares the newest snapshot's log", 500h, 5, 109, 1000, 80, 80, false},
      {"the cap spares work in progress", 1h, 5, 109, 33, 30, 33, false},
  };
  for (const auto& each : cases) {
    RetentionFacts facts{
        .now = now, .end = page(109), .holds = {{"b", page(each.hold)}}, .pinned = page(each.pinned)};
    for (std::uint64_t start = 10; start <= 100; start += 10) facts.segments.push_back(page(start));
    for (const int start : {15, 45, 85}) {
      facts.snapshots.push_back(
          {.start = page(start), .end = {.lsa = page(start + 1), .time = WallTime(start * 1h)}});
    }
    const RetentionPlan plan = PlanRetention({each.window, each.cap_pages * kLogPageBytes}, facts);
    EXPECT_EQ(plan.log_from.page(), each.log_from) << each.rule;
    EXPECT_EQ(plan.snapshots_from.page(), each.snapshots_from) << each.rule;
    EXPECT_EQ(!plan.dropped_holds.empty(), each.drops_hold) << each.rule;
  }
}

}  // namespace

}  // namespace redoubt
