#include "shared/decision/grouping.h"

#include <gtest/gtest.h>

#include <set>

#include "shared/cluster/record_json.h"

namespace redoubt {
namespace {

// A node's databases, each named by a letter, whose primaries log whatever is planned.
class Groups : public testing::Test {
 protected:
  struct Database {
    Grouping logged;
    std::string wanted;
    bool primary = true, may_move = true;
    int remade = 0;
  };

  std::vector<GroupCandidate> Candidates() const {
    std::vector<GroupCandidate> candidates;
    candidates.reserve(databases_.size());
    for (const auto& [name, each] : databases_)
      candidates.push_back({name, 1ULL << (name[0] - 'a' + 26 * each.remade), &each.logged, each.wanted, 0,
                            each.primary, each.primary, each.may_move});
    return candidates;
  }

  // Logs at most `most` records. Returns how many it did.
  int Log(int most = 100) {
    const std::vector<GroupCandidate> candidates = Candidates();
    const auto plan = PlanGroups(candidates, FindGroups(candidates, absentees_, Sabotage::kNone));
    int logged = 0;
    for (std::size_t place = 0; place < plan.size() && logged < most; ++place) {
      if (!plan[place]) continue;
      databases_[std::string(candidates[place].name)].logged = *plan[place];
      ++logged;
    }
    return logged;
  }

  // Such as "ab c?", where ? marks a group that is not whole, and ! one that has lost a database.
  std::string Found() const {
    const std::vector<GroupCandidate> candidates = Candidates();
    std::set<std::string> groups;
    for (const FoundGroup& group : FindGroups(candidates, absentees_, Sabotage::kNone)) {
      std::string names;
      for (const std::size_t place : group.places) names += candidates[place].name;
      groups.insert(names + (!group.lost.empty() ? "!" : group.whole ? "" : "?"));
    }
    std::string text;
    for (const std::string& group : groups) text += (text.empty() ? "" : " ") + group;
    return text;
  }

  std::map<std::string, Database> databases_{
      {"a", {.wanted = "g"}}, {"b", {.wanted = "g"}}, {"c", {.wanted = "g"}}};
  std::vector<Absentee> absentees_;
};

TEST_F(Groups, AJoinThatIsInterruptedGoesOnWithTheSameRecord) {
  Log(1);
  EXPECT_EQ(Found(), "a? b c");
  EXPECT_EQ(Log(), 2);
  EXPECT_EQ(Found(), "abc");
  EXPECT_EQ(Log(), 0);
}

TEST_F(Groups, OnlyPrimariesAreJoined) {
  databases_["b"].primary = false;
  Log();
  EXPECT_EQ(Found(), "ac b");
}

TEST_F(Groups, AJoinWaitsUntilItCostsNoPause) {
  databases_["b"].may_move = false;
  EXPECT_EQ(Log(), 0);
}

TEST_F(Groups, ANodeThatNamesNoGroupKeepsWhatTheLogsSay) {
  Log();
  for (auto& [name, database] : databases_) database.wanted.clear();
  EXPECT_EQ(Log(), 0);
  EXPECT_EQ(Found(), "abc");
}

TEST_F(Groups, OneThatIsLeftOutNeverHasAnOldId) {
  Log();
  const Database left = databases_["c"];
  databases_.erase("c");
  EXPECT_EQ(Found(), "ab?");
  Log();
  databases_["c"] = left;
  EXPECT_EQ(Found(), "ab c");
  std::set<std::uint64_t> ids{2, 4};  // What b and c had on their own.
  for (const FoundGroup& group : FindGroups(Candidates(), absentees_, Sabotage::kNone))
    EXPECT_TRUE(ids.insert(group.id).second);
}

TEST_F(Groups, OneThatIsEmptyOrMadeAnewIsLostAndNotRemoved) {
  Log();
  databases_["c"] = {.wanted = "g", .remade = 1};
  EXPECT_EQ(Found(), "ab! c!");
  EXPECT_EQ(Log(), 0);
  databases_.erase("c");
  absentees_ = {{"c", "g", true}};
  EXPECT_EQ(Found(), "ab!");
  EXPECT_EQ(Log(), 0);
  absentees_.clear();
  EXPECT_EQ(Log(), 2);
}

TEST_F(Groups, ALossIsSeenBeyondTheNamesThatAreKept) {
  for (char name = 'd'; name <= 'z'; ++name) databases_[{name}] = {.wanted = "g"};
  Log(1);
  EXPECT_EQ(Found().find('!'), std::string::npos);
  Log();
  databases_["z"] = {.wanted = "g", .remade = 1};
  EXPECT_EQ(Found(), "abcdefghijklmnopqrstuvwxy! z!");
  EXPECT_EQ(Log(), 0);
}

TEST_F(Groups, OneThatIsNotOpenHoldsUpOnlyItsOwnGroup) {
  absentees_ = {{"d", "g"}};
  EXPECT_EQ(Log(), 0);
  absentees_ = {{"d", "other"}};
  EXPECT_EQ(Log(), 3);
}

TEST(LeaderRecordText, KeepsEverySeat) {
  const LeaderRecord record{7, "a", "a:1", {{1, 3, 11, {{"b", "b:1", 12}}}, {2, 1, 13, {}}}};
  const std::optional<LeaderRecord> read = DecodeLeaderRecord(1, EncodeLeaderRecord(1, record));
  ASSERT_TRUE(read);
  EXPECT_EQ(read->seats, record.seats);
  EXPECT_TRUE(read->InSync().empty()) << "b is still seeding the second database";
  EXPECT_FALSE(DecodeLeaderRecord(1, R"({"version": 7})"));
}

}  // namespace
}  // namespace redoubt
