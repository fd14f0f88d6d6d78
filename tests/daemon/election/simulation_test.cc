#include <gtest/gtest.h>

#include "schedule.h"

namespace redoubt::simulation {
namespace {

constexpr int kShards = 4;

// REDOUBT_SCHEDULES plays more.
int SchedulesPerShard() {
  const char* const chosen = std::getenv("REDOUBT_SCHEDULES");
  return (chosen == nullptr ? 10000 : std::stoi(chosen)) / kShards;
}

class ElectionSimulation : public testing::TestWithParam<int> {};

TEST_P(ElectionSimulation, HasOnePrimaryLosesNothingAndRecovers) {
  int epochs_opened = 0;
  for (int turn = 0; turn < SchedulesPerShard(); ++turn) {
    const int seed = turn * kShards + GetParam();
    const Verdict verdict = PlaySchedule(seed, Sabotage::kNone);
    ASSERT_FALSE(verdict.two_primaries) << "seed " << seed << '\n' << verdict.story;
    ASSERT_FALSE(verdict.lost_commit) << "seed " << seed << '\n' << verdict.story;
    ASSERT_TRUE(verdict.recovered) << "seed " << seed << '\n' << verdict.story;
    epochs_opened += verdict.epochs_opened;
  }
  std::printf("%d changes of primary\n", epochs_opened);
  EXPECT_GT(epochs_opened, SchedulesPerShard() / 4) << "the schedules are too gentle to prove anything";
}

INSTANTIATE_TEST_SUITE_P(Seeds, ElectionSimulation, testing::Range(0, kShards));

bool SomeScheduleShows(bool Verdict::*finding, Sabotage sabotage) {
  for (int seed = 0; seed < 1000; ++seed) {
    if (PlaySchedule(seed, sabotage).*finding) return true;
  }
  return false;
}

TEST(ElectionCheckers, NoticeWhenFencingIsOff) {
  EXPECT_TRUE(SomeScheduleShows(&Verdict::two_primaries, Sabotage::kNoFencing));
  EXPECT_TRUE(SomeScheduleShows(&Verdict::lost_commit, Sabotage::kNoFencing));
}

TEST(ElectionCheckers, NoticeWhenTheInSyncRuleIsOff) {
  EXPECT_TRUE(SomeScheduleShows(&Verdict::lost_commit, Sabotage::kNoInSyncRule));
}

TEST(ElectionSchedule, IsDecidedByItsSeed) {
  EXPECT_EQ(PlaySchedule(5, Sabotage::kNone).story, PlaySchedule(5, Sabotage::kNone).story);
  EXPECT_NE(PlaySchedule(5, Sabotage::kNone).story, PlaySchedule(6, Sabotage::kNone).story);
}

}  // namespace
}  // namespace redoubt::simulation
