#include <gtest/gtest.h>

#include "daemon/roles/role_machine.h"
#include "daemon/roles/roster.h"
#include "daemon/roles/upstream_choice.h"

namespace redoubt {
namespace {

TEST(RoleMachine, Transitions) {
  using enum RoleState;
  using enum RoleEvent;
  const RoleState from[] = {kStandby, kToBeActive, kActive, kToBeStandby};
  const struct {
    const char* rule;
    RoleEvent event;
    RoleState to[4];
  } cases[] = {
      {"only its own epoch in the log makes a primary",
       kOpenedHere,
       {kActive, kActive, kActive, kToBeStandby}},
      {"another's epoch makes a standby", kOpenedElsewhere, {kStandby, kStandby, kStandby, kStandby}},
      {"a step-down names one successor", kNamedSuccessor, {kToBeActive, kToBeActive, kActive, kToBeStandby}},
      {"and cannot be taken back", kOtherSuccessor, {kStandby, kStandby, kStandby, kStandby}},
      {"asking is not enough to lead", kPromoteAsked, {kToBeActive, kToBeActive, kActive, kToBeStandby}},
      {"only a primary steps down", kStepDownAsked, {kStandby, kToBeActive, kToBeStandby, kToBeStandby}},
      {"a later epoch ends every claim", kLaterEpochMet, {kStandby, kStandby, kToBeStandby, kToBeStandby}},
      {"an unlogged change can be given up", kAbandoned, {kStandby, kStandby, kActive, kActive}},
  };
  for (const auto& each : cases) {
    for (int at = 0; at < 4; ++at)
      EXPECT_EQ(NextState(from[at], each.event), each.to[at]) << each.rule << ", from " << NameOf(from[at]);
  }
}

TEST(RoleMachine, ReadsItsEventFromTheLog) {
  using enum RoleEvent;
  const struct {
    const char* rule;
    std::uint64_t owned, former;
    const char* successor;
    RoleEvent event;
  } cases[] = {
      {"the owner of the last epoch leads", 5, 0, "", kOpenedHere},
      {"its name alone does not do", 0, 0, "", kOpenedElsewhere},
      {"an epoch that never reached the log does not count", 6, 0, "", kOpenedElsewhere},
      {"unless it was to follow the node's own", 6, 5, "", kOpenedHere},
      {"a step-down ends an epoch", 5, 0, "b", kOtherSuccessor},
      {"the successor knows itself", 0, 0, "a", kNamedSuccessor},
  };
  for (const auto& each : cases) {
    const Lineage lineage{1, {{1, 5, {}, "a"}}, each.successor};
    EXPECT_EQ(EventInLog(lineage, {.owned_epoch = each.owned, .former_epoch = each.former}, "a"), each.event)
        << each.rule;
  }
}

TEST(Roster, WaitsForAStandbyBeforeItRecordsIt) {
  Roster roster({"a", "a:1", 1}, true, false);
  Follower follower{.name = "b", .incarnation = 2, .seeded = true, .streaming = true};
  Membership logged;
  const auto review = [&](std::uint64_t own, std::uint64_t theirs) {
    follower.heard = Now();
    follower.flushed = {theirs};
    logged = roster.Review(logged, {follower}, {own});
    return std::pair(roster.Awaited(logged).size(), roster.InSync(logged).size());
  };
  using Counts = std::pair<std::size_t, std::size_t>;
  EXPECT_EQ(review(100, 50), Counts(0, 0));
  EXPECT_EQ(review(200, 100), Counts(1, 0));
  EXPECT_EQ(review(300, 200), Counts(1, 0)) << "commits up to 300 may have been acknowledged without it";
  EXPECT_EQ(review(400, 300), Counts(1, 1));
  follower.streaming = false;
  EXPECT_EQ(review(500, 300), Counts(1, 1)) << "silence is no reason to stop waiting";
  follower.incarnation = 3;
  EXPECT_EQ(review(500, 300), Counts(0, 0)) << "it has lost its log";
}

TEST(UpstreamChoice, Cases) {
  const auto node = [](const char* address, std::uint64_t epoch_id, std::uint64_t end, bool primary,
                       const char* successor = "", std::uint64_t database = 1) {
    const Epoch epoch{static_cast<std::uint32_t>(epoch_id / 10), epoch_id};
    const LogState log{.end = {{end}},
                       .lineage = std::make_shared<Lineage>(Lineage{database, {epoch}, successor})};
    return Sighting{address, Peer{.log = log, .is_primary = primary}};
  };
  const struct {
    const char* rule;
    std::vector<Sighting> answers;
    UpstreamWishes wishes;
    std::string choice;
  } cases[] = {
      {"the primary", {node("s", 20, 900, false), node("p", 20, 500, true)}, {}, "p"},
      {"a later epoch, even on a standby", {node("p", 20, 900, true), node("s", 30, 400, false)}, {}, "s"},
      {"never an older epoch", {node("p", 10, 900, true)}, {}, ""},
      {"never a rival", {node("p", 21, 900, true)}, {}, ""},
      {"never another database", {node("p", 30, 900, true, "", 2)}, {}, ""},
      {"no fellow standby", {node("s", 20, 900, false)}, {}, ""},
      {"unless it has the step-down", {node("s", 20, 900, false, "b")}, {}, "s"},
      {"or a promotion wants its log", {node("s", 20, 900, false)}, {"", true}, "s"},
      {"a cascade stays", {node("p", 20, 900, true), node("s", 20, 500, false)}, {"s"}, "s"},
      {"but not behind this node", {node("p", 20, 900, true), node("s", 20, 400, false)}, {"s"}, "p"},
  };
  for (const auto& each : cases) {
    const Sighting* const choice =
        ChooseUpstream(node("", 20, 500, false).peer->log, each.answers, each.wishes);
    EXPECT_EQ(choice == nullptr ? "" : choice->address, each.choice) << each.rule;
  }
}

}  // namespace

}  // namespace redoubt
