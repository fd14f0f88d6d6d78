#include "shared/shipping/source_choice.h"

#include <gtest/gtest.h>

namespace redoubt {
namespace {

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

TEST(SourceRota, TriesEachInTurnAndRestsLongerAfterARefusal) {
  SourceRota rota;
  std::string order;
  for (int turn = 0; turn < 4; ++turn) {
    order += rota.Next("b", {"a", "b", "c"});
    EXPECT_EQ(rota.NoteFailure(order.substr(turn), {Fault::kUnreachable, ""}, 1h), 500ms);
    for (const Instant noted = Now(); Now() == noted;) {
    }
  }
  EXPECT_EQ(order, "bacb");
  EXPECT_EQ(rota.NoteFailure("a", {Fault::kRefused, ""}, 1h), 11s);
  EXPECT_TRUE(rota.IsResting("a"));
  EXPECT_FALSE(rota.IsResting("d"));
}

}  // namespace

}  // namespace redoubt
