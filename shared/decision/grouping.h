// Which of a node's databases form a group. The logs say so, and a primary changes them to match its
// configuration. These functions do no I/O.
#pragma once

#include <span>

#include "shared/decision/sabotage.h"
#include "shared/log/payloads.h"

namespace redoubt {

struct GroupCandidate {
  std::string_view name;
  std::uint64_t database_id = 0;  // Not 0.
  const Grouping* logged = nullptr;

  std::string_view wanted;  // The group that the configuration names, if any.
  std::size_t arbiter = 0;  // Only databases with the same arbiter can be together.
  bool primary = false;
  bool settled = false;   // This node leads its group, and nothing is in doubt or under way.
  bool may_move = false;  // It can go to another group without a pause in its writes.
  std::uint32_t epoch = 0;
};

// A database that the node is to serve, and whose log is not open or does not exist.
struct Absentee {
  std::string_view name, wanted;
  bool empty = false;  // It is known to have no log.
};

struct FoundGroup {
  std::uint64_t id = 0;
  Grouping grouping;                // The latest of its databases'.
  bool whole = false;               // This and the last two are as in GroupView.
  std::vector<std::size_t> places;  // Of its databases among the candidates.
  bool complete = true;
  std::string lost;
};

// `candidates` are in the order of their ids, and so are each group's.
std::vector<FoundGroup> FindGroups(std::span<const GroupCandidate> candidates,
                                   std::span<const Absentee> absentees, Sabotage sabotage);

// What each candidate should log, if anything. The candidates are all of the node's databases that have a
// log, and `groups` is what FindGroups made of them.
std::vector<std::optional<Grouping>> PlanGroups(std::span<const GroupCandidate> candidates,
                                                const std::vector<FoundGroup>& groups);

// Makes `grouping` hold one more database.
void AddToGrouping(Grouping& grouping, std::string_view name, std::uint64_t database_id);

// Later than any generation that was logged in an earlier epoch.
constexpr std::uint64_t FirstGenerationOf(std::uint32_t epoch) { return std::uint64_t{epoch} << 32; }

}  // namespace redoubt
