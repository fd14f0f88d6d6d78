#include <gtest/gtest.h>

#include "shared/log/moments.h"
#include "shared/store/ages.h"
#include "support/memory_disk.h"

namespace redoubt {
namespace {

TEST(Clocks, OnlySmallStepsBackAreWaitedOut) {
  const WallTime last(1000h);
  EXPECT_EQ(NextLogTime(last, last + 1h), last + 1h);
  EXPECT_EQ(NextLogTime(last, last - 1s), last);
  EXPECT_EQ(NextLogTime(last, last - 1min), last - 1min);
}

// Each time, in seconds, is a commit's. The commits are numbered from 1.
TEST(Clocks, Moments) {
  using Numbers = std::vector<std::int64_t>;
  const Numbers ahead = {100, 102, 9000, 9002, 108, 110}, behind = {100, 102, 10, 12, 108, 110};
  const struct {
    const char* rule;
    Numbers times;
    int moment;
    Numbers commits;
  } cases[] = {
      {"a steady clock", {100, 102, 104}, 103, {2}},
      {"the last of equal times", {100, 102, 102, 104}, 102, {3}},
      {"a daemon that was down", {100, 500, 502}, 300, {1}},
      {"before a leap ahead", ahead, 101, {1}},
      {"after it", ahead, 109, {5}},
      {"during it", ahead, 105, {2, 4}},
      {"the time that it logged", ahead, 9002, {4}},
      {"a time that it leapt over", ahead, 5000, {}},
      {"before a leap back", behind, 101, {1}},
      {"after it", behind, 109, {5}},
      {"during it", behind, 105, {2, 4}},
      {"a time that its return leapt over", behind, 50, {}},
      {"several leaps in a row", {100, 9000, 20000, 10, 108, 110}, 109, {5}},
      {"a time that came twice", {100, 104, 108, 101, 105, 109}, 106, {2, 5}},
      {"a clock that is still ahead", {100, 102, 900000, 900000}, 105, {2, 4}},
      {"an outage, and a mistake much later", {100, 500, 502, 9000, 506}, 300, {1}},
  };
  for (const auto& each : cases) {
    const auto commit = [&](std::size_t at) {
      return Commit{.lsa = {at + 1}, .time = WallTime(each.times[at] * 1s)};
    };
    MomentSearch search(WallTime(each.moment * 1s), commit(0).time, commit(0));
    for (std::size_t at = 1; at < each.times.size(); ++at) search.Read(commit(at).time, commit(at));
    Numbers found;
    for (const Commit& match : search.Finish(WallTime(1000s)).commits)
      found.push_back(static_cast<std::int64_t>(match.lsa.byte));
    EXPECT_EQ(found, each.commits) << each.rule;
  }
}

TEST(Clocks, TimeAcrossRestarts) {
  const ClockReading saved{"one", Instant(10h), WallTime(1000h)};
  const struct {
    const char* rule;
    ClockReading now;
    Duration passed;
  } cases[] = {
      {"within a boot the time of day is ignored", {"one", Instant(11h), WallTime(9000h)}, 1h},
      {"also if it went back", {"one", Instant(11h), WallTime(1h)}, 1h},
      {"after a reboot only the uptime is sure", {"two", Instant(2h), WallTime(9000h)}, 2h},
      {"another machine's uptime is not", {"two", Instant(500h), WallTime(1001h)}, 1h},
      {"nothing grows younger", {"two", Instant(2h), WallTime(1h)}, 0h},
  };
  for (const auto& each : cases) EXPECT_EQ(TimeBetween(saved, each.now), each.passed) << each.rule;
}

TEST(Ages, NewFollowerCanTellThatItsFirstCommitHasAWrongTime) {
  MemoryDisk disk;
  Ages source(disk, "/source"), follower(disk, "/follower");
  const Lsa seeded{100}, commit{200};
  source.Learn({seeded, 21s});
  source.Learn({commit, 20s});
  follower.Learn({seeded});
  for (const AgedLsa& aged : source.Between(seeded, commit)) follower.Learn(aged);
  EXPECT_LT(follower.Checked(commit, 8760h), 1h);
  EXPECT_GE(follower.Checked(commit, 8760h), 20s);
}

TEST(LogTimeline, StaysSmallAndErrsOnlyTowardsYouth) {
  constexpr std::uint64_t kSeconds = 3 * 86400;
  const Duration now = kSeconds * 1s;
  LogTimeline timeline;
  for (std::uint64_t second = 1; second <= kSeconds; ++second) {
    timeline.Add({{second}, second * 1s});
    if (second % 1000 == 0) timeline.Thin(second * 1s, 6h);
  }
  EXPECT_LT(timeline.marks().size(), 10'000);
  for (std::uint64_t second = 1; second <= kSeconds; second += 97) {
    const Duration time = second * 1s, late = timeline.Reached({second}).value() - time;
    ASSERT_GE(late, 0s);
    ASSERT_LE(late, now - time < 6h ? 6s : (now - time) / 64);
  }
}

TEST(LogTimeline, TakesEarlierNewsAndForgetsWhatIsCut) {
  LogTimeline timeline;
  for (const int at : {10, 20, 30}) timeline.Add({Lsa::OfPage(at), at * 1s});
  timeline.Add({Lsa::OfPage(25), 15s});
  timeline.Add({Lsa::OfPage(5), 40s});
  EXPECT_EQ(timeline.Reached(Lsa::OfPage(5)), 10s);
  EXPECT_EQ(timeline.Reached(Lsa::OfPage(20)), 15s);
  EXPECT_TRUE(timeline.Cut(Lsa::OfPage(22)));
  EXPECT_EQ(timeline.Reached(Lsa::OfPage(22)), 15s);
  EXPECT_EQ(timeline.Reached(Lsa::OfPage(23)), std::nullopt);
}

}  // namespace
}  // namespace redoubt
