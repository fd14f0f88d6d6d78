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

class ClusterSimulation : public testing::TestWithParam<int> {};

TEST_P(ClusterSimulation, HasOneLeaderLosesNothingAndRecovers) {
  std::map<std::pair<Mode, bool>, int> epochs_opened;
  std::map<Mode, int> rescues;
  for (int turn = 0; turn < SchedulesPerShard(); ++turn) {
    const int seed = turn * kShards + GetParam();
    const Verdict verdict = PlaySchedule(seed, Sabotage::kNone);
    EXPECT_EQ(verdict.Findings(), "") << "seed " << seed << '\n' << verdict.story;
    epochs_opened[{verdict.mode, verdict.databases > 1}] += verdict.epochs_opened;
    rescues[verdict.mode] += verdict.rescues;
  }
  EXPECT_EQ(epochs_opened.size(), 8U);
  for (const Mode mode : {Mode::kEtcd, Mode::kBucket})
    EXPECT_GT(rescues[mode], SchedulesPerShard() / 250) << "too few commits were in the archive alone";
  for (const auto& [kind, count] : epochs_opened) {
    std::printf("mode %d%s: %d changes of primary\n", static_cast<int>(kind.first),
                kind.second ? ", grouped" : "", count);
    EXPECT_GT(count, SchedulesPerShard() / 100) << "the schedules are too gentle to prove anything";
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, ClusterSimulation, testing::Range(0, kShards));

// Each of these is one in a million.
TEST(ClusterSchedule, RareOnesEndWell) {
  for (const int seed : {61537, 74440, 174006, 374630, 655519, 695411, 869648, 996042}) {
    const Verdict verdict = PlaySchedule(seed, Sabotage::kNone);
    EXPECT_EQ(verdict.Findings(), "") << "seed " << seed << '\n' << verdict.story;
  }
}

TEST(ClusterCheckers, NoticeEachBrokenRule) {
  const struct {
    const char* rule;
    Sabotage sabotage;
    bool Verdict::* finding;
  } cases[] = {
      {"a primary stops when its lease ends", Sabotage::kNoFencing, &Verdict::two_leaders},
      {"and waits for all that the record names", Sabotage::kNoFencing, &Verdict::lost_commit},
      {"only a standby in sync stands", Sabotage::kNoInSyncRule, &Verdict::lost_commit},
      {"one disk is not enough by default", Sabotage::kAloneByDefault, &Verdict::too_few_disks},
      {"min_in_sync travels in the log", Sabotage::kLocalMinInSync, &Verdict::too_few_disks},
      {"every member must confirm a restarted primary", Sabotage::kAnyMemberConfirms, &Verdict::two_leaders},
      {"a copy takes no part", Sabotage::kCopiesTakePart, &Verdict::copy_took_part},
      {"the arbiter may have been restored", Sabotage::kNoDoubtOfArbiter, &Verdict::lost_commit},
      {"a group moves whole", Sabotage::kNoGroups, &Verdict::split_group},
      {"a winner lists the archive after its swap", Sabotage::kNoLastTaking, &Verdict::lost_commit},
      {"a primary reads the record after its upload", Sabotage::kNoReadAfterUpload, &Verdict::lost_commit},
      {"a challenged lease lasts a TTL more", Sabotage::kNoWaitAfterChallenge, &Verdict::two_leaders},
      {"a power cut ends the epoch", Sabotage::kNoResumption, &Verdict::two_logs_of_an_epoch},
  };
  for (const auto& each : cases) {
    int seed = 0;
    while (seed < 10000 && !(PlaySchedule(seed, each.sabotage).*each.finding)) ++seed;
    EXPECT_LT(seed, 10000) << each.rule;
  }
}

TEST(ClusterSchedule, IsDecidedByItsSeed) {
  EXPECT_EQ(PlaySchedule(5, Sabotage::kNone).story, PlaySchedule(5, Sabotage::kNone).story);
  EXPECT_NE(PlaySchedule(5, Sabotage::kNone).story, PlaySchedule(6, Sabotage::kNone).story);
}

}  // namespace
}  // namespace redoubt::simulation
