#include <gtest/gtest.h>

#include "shared/store/retention.h"

namespace redoubt {
namespace {

constexpr Lsa At(std::uint64_t mebibytes) { return {mebibytes * kMiB}; }

// Ten segments of 10 MiB from 10 on, and snapshots of 1 MiB in the first, the fourth and the eighth, which
// are 85, 55 and 15 hours old. The log ends at 109.
RetentionFacts Folder() {
  RetentionFacts facts{.end = At(109), .database_bytes = kMiB};
  for (std::uint64_t start = 10; start <= 100; start += 10) facts.segments.push_back(At(start));
  for (const int start : {15, 45, 85}) {
    const Commit end{.lsa = At(start + 1), .page_size = 4096, .page_count = 256};
    facts.snapshots.push_back({{.file_bytes = kMiB, .start = At(start), .end = end}, (100 - start) * 1h});
  }
  return facts;
}

TEST(Retention, WindowCapAndHolds) {
  using enum Shortening::Cause;
  const struct {
    const char* rule;
    Duration window;
    std::uint64_t cap, hold, pinned, log_from, snapshots_from;
    bool drops_hold;
    Shortening::Cause shortened_by;
  } cases[] = {
      {"the window keeps the last snapshot before it", 50h, 0, 109, 1000, 40, 45, false, kNone},
      {"a long window keeps all", 500h, 0, 109, 1000, 10, 15, false, kNone},
      {"the newest snapshot stays, however old", 1h, 0, 109, 1000, 80, 85, false, kNone},
      {"a follower keeps log, but no snapshot", 1h, 0, 25, 1000, 20, 85, false, kNone},
      {"the cap beats the window and a follower", 500h, 45, 25, 1000, 70, 70, true, kCap},
      {"a cap that drops only a follower shortens nothing", 1h, 45, 25, 1000, 70, 85, true, kNone},
      {"the cap spares the newest snapshot's log", 500h, 5, 109, 1000, 80, 80, false, kCap},
      {"the cap spares work in progress", 1h, 5, 109, 33, 30, 33, false, kNone},
  };
  for (const auto& each : cases) {
    RetentionFacts facts = Folder();
    facts.holds = {{"b", At(each.hold)}};
    facts.pinned = At(each.pinned);
    const RetentionPlan plan = PlanRetention({each.window, each.cap * kMiB}, facts);
    EXPECT_EQ(plan.log_from.byte / kMiB, each.log_from) << each.rule;
    EXPECT_EQ(plan.snapshots_from.byte / kMiB, each.snapshots_from) << each.rule;
    EXPECT_EQ(!plan.dropped_holds.empty(), each.drops_hold) << each.rule;
    EXPECT_EQ(plan.shortened_by, each.shortened_by) << each.rule;
  }
}

TEST(Retention, ReaderFromBeforeARebaseKeepsASnapshotOfItsTime) {
  RetentionFacts facts = Folder();
  facts.holds = {{"b", At(55)}};
  facts.base = At(70);
  const RetentionPlan plan = PlanRetention({1h}, facts);
  EXPECT_EQ(plan.snapshots_from, At(45));
  EXPECT_EQ(plan.log_from, At(40));
}

TEST(Retention, TenGibibytesLimitFollowersButNotTheWindow) {
  RetentionFacts facts = Folder();
  facts.end = At(30'000);
  facts.holds = {{"b", At(25)}};
  facts.disk = {2000 * kGiB, 1000 * kGiB};
  const RetentionPlan within = PlanRetention({500h}, facts), beyond = PlanRetention({1h}, facts);
  EXPECT_EQ(within.log_from, At(10));
  EXPECT_TRUE(within.dropped_holds.empty());
  EXPECT_EQ(beyond.log_from, At(80));
  EXPECT_EQ(beyond.dropped_holds.size(), 1);
}

// On 320 MiB the reserve is 20, and the floor 54: a snapshot, a tenth of the disk and the database more.
TEST(Retention, FloorOfFreeSpace) {
  const struct {
    const char* rule;
    Duration window;
    std::uint64_t size, free, pinned;
    bool stuck;
    std::uint64_t log_from;
    const char* evicted;
    bool shortened;
  } cases[] = {
      {"above the floor nothing goes", 500h, 320, 54, 109, false, 10, "", false},
      {"a follower's log goes first", 50h, 320, 35, 109, false, 30, "", false},
      {"then history", 50h, 320, 20, 109, false, 40, "old ", false},
      {"then the window, from its old end", 50h, 320, 10, 109, false, 50, "old ", true},
      {"a state set aside outlasts the window", 500h, 320, 0, 45, false, 40, "old ", true},
      {"but not the reserve", 500h, 320, 0, 10, false, 10, "old last ", false},
      {"a large disk that others have nearly filled keeps a small window", 500h, 2'000'000, 3000, 109, false,
       10, "", false},
      {"but gives it up for the reserve", 500h, 2'000'000, 100, 109, true, 80, "old last ", true},
      {"a disk of unknown size limits nothing", 500h, 0, 0, 109, false, 10, "", false},
  };
  for (const auto& each : cases) {
    RetentionFacts facts = Folder();
    facts.holds = {{"b", At(10)}};
    facts.history = {{"last", 3h, 5 * kMiB, true}, {"old", 2h, 5 * kMiB}};
    facts.disk = {each.size * kMiB, each.free * kMiB};
    facts.pinned = At(each.pinned);
    facts.stuck = each.stuck;
    const RetentionPlan plan = PlanRetention({each.window}, facts);
    std::string evicted;
    for (const std::string& name : plan.evicted_history) evicted += name + " ";
    EXPECT_EQ(plan.log_from.byte / kMiB, each.log_from) << each.rule;
    EXPECT_EQ(evicted, each.evicted) << each.rule;
    EXPECT_EQ(plan.shortened_by == Shortening::kSpace, each.shortened) << each.rule;
  }
}

TEST(Retention, ConnectedFollowerIsDroppedOnlyForTheReserve) {
  RetentionFacts facts = Folder();
  facts.streamed = At(25);
  facts.disk = {320 * kMiB, 15 * kMiB};
  EXPECT_EQ(PlanRetention({500h}, facts).log_from, At(20));
  facts.disk.free = 0;
  EXPECT_EQ(PlanRetention({500h}, facts).log_from, At(30));
}

TEST(Retention, OnlySnapshotGoesOnlyAsALastResort) {
  const struct {
    const char* rule;
    Duration window;
    std::uint64_t size, free;
    bool stuck, shared, goes;
  } cases[] = {
      {"a running node takes a snapshot instead", 1h, 1000, 0, false, true, false},
      {"the application comes first", 500h, 1000, 0, true, true, true},
      {"unless it has the reserve yet", 500h, 1000, 50, true, true, false},
      {"or another disk", 500h, 1000, 0, true, false, false},
      {"a log that fills the disk must not stop the node for good", 500h, 320, 15, true, true, true},
      {"a lower --retain lets it go", 1h, 1000, 0, true, false, true},
  };
  for (const auto& each : cases) {
    RetentionFacts facts = Folder();
    facts.snapshots.resize(1);
    facts.disk = {each.size * kMiB, each.free * kMiB, each.shared};
    facts.stuck = each.stuck;
    EXPECT_EQ(PlanRetention({each.window}, facts).snapshots_from > At(15), each.goes) << each.rule;
  }
}

TEST(Retention, ShorteningEnds) {
  const Shortening space{Shortening::kSpace, 100 * kMiB}, cap{Shortening::kCap, 100 * kMiB};
  EXPECT_FALSE(ShorteningIsOver({72h}, space, 1h, 110 * kMiB));
  EXPECT_TRUE(ShorteningIsOver({72h}, space, 1h, 200 * kMiB));
  EXPECT_TRUE(ShorteningIsOver({72h}, space, 72h, 100 * kMiB));
  EXPECT_FALSE(ShorteningIsOver({72h, 100 * kMiB}, cap, 1h, kGiB));
  EXPECT_TRUE(ShorteningIsOver({72h}, cap, 1h, 0));
}

TEST(Retention, Snapshots) {
  using enum SnapshotNeed;
  const struct {
    const char* rule;
    Duration age;
    std::uint64_t logged, room;
    bool unsealed_changes;
    SnapshotNeed need;
  } cases[] = {
      {"a little new log needs none", 1h, 1, 10'000, true, kNone},
      {"sixteen segments do", 1h, 256, 10'000, true, kPlain},
      {"a third of the window does, in a new segment", 24h, 1, 10'000, true, kSealFirst},
      {"a standby cannot seal", 24h, 1, 10'000, false, kPlain},
      {"an idle database seals its last changes off", 24h, 0, 10'000, true, kSealFirst},
      {"and then needs no more", 1000h, 0, 10'000, false, kNone},
      {"little room needs them sooner, and shorter segments", 1h, 10, 40, true, kSealFirst},
  };
  for (const auto& each : cases) {
    SnapshotFacts facts{.newest = Folder().snapshots.front(),
                        .shown = {.lsa = At(16 + each.logged)},
                        .room = each.room * kMiB,
                        .unsealed_changes = each.unsealed_changes};
    facts.newest->age = each.age;
    EXPECT_EQ(NeedForSnapshot({72h, 0, 16 * kMiB}, facts), each.need) << each.rule;
  }
}

}  // namespace
}  // namespace redoubt
