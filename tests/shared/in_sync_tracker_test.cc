#include "shared/decision/in_sync_tracker.h"

#include <gtest/gtest.h>

namespace redoubt {
namespace {

// With a record that is stored as soon as it is proposed.
class InSync : public testing::TestWithParam<std::optional<Duration>> {
 protected:
  InSync() { tracker_.Update(now_, {follower_.node}, {}, {}, true); }

  // How many standbys are then waited for, and how many recorded.
  std::pair<std::size_t, std::size_t> Step(std::uint64_t own, std::uint64_t theirs) {
    follower_.flushed = {theirs};
    if (follower_.connected) tracker_.Answered(follower_.node, now_, {});
    tracker_.Update(now_, {follower_.node}, {follower_}, {own}, true);
    const Members wanted = tracker_.Wanted(now_, tracker_.InSync());
    tracker_.Proposed(wanted);
    tracker_.Recorded(now_, wanted);
    return {tracker_.WaitedFor().size(), tracker_.InSync().size()};
  }
  void Join() {
    for (int step = 0; step < 3; ++step) Step(100, 100);
    ASSERT_EQ(tracker_.InSync().size(), 1U);
  }

  using Counts = std::pair<std::size_t, std::size_t>;
  BootTime now_ = 1h;
  InSyncTracker tracker_{GetParam()};
  FollowerProgress follower_{{"b", "b:1", 2}, true, true};
};

TEST_P(InSync, AStandbyIsWaitedForBeforeItIsRecorded) {
  EXPECT_EQ(Step(100, 50), Counts(0, 0));
  EXPECT_EQ(Step(200, 100), Counts(1, 0));
  EXPECT_EQ(Step(300, 200), Counts(1, 0)) << "commits up to 300 may have been acknowledged without it";
  EXPECT_EQ(Step(400, 300), Counts(1, 1));
}

TEST_P(InSync, SilenceCountsOnlyWithAnArbiter) {
  Join();
  follower_.connected = false;
  now_ += 1min;
  EXPECT_EQ(Step(200, 100), GetParam() ? Counts(0, 0) : Counts(1, 1));
}

TEST_P(InSync, OneThatLeavesIsWaitedForUntilTheRecordIsStored) {
  Join();
  follower_.leaving = true;
  tracker_.Update(now_, {follower_.node}, {follower_}, {100}, true);
  EXPECT_TRUE(tracker_.Wanted(now_, tracker_.InSync()).empty());
  EXPECT_EQ(tracker_.WaitedFor().size(), 1U);
  EXPECT_EQ(Step(100, 100), Counts(0, 0));
}

TEST_P(InSync, OneThatHasLostItsLogStartsOver) {
  Join();
  follower_.node.incarnation = 3;
  EXPECT_EQ(Step(500, 100), Counts(0, 0));
}

INSTANTIATE_TEST_SUITE_P(Patience, InSync, testing::Values(std::nullopt, std::optional<Duration>(2s)),
                         [](const auto& info) { return info.param ? "WithEtcd" : "InTheLog"; });

}  // namespace
}  // namespace redoubt
