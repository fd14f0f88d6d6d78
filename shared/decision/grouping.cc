#include "shared/decision/grouping.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "shared/base/compression.h"

namespace redoubt {
namespace {

// A database that leaves a group never goes back to an old id, whose record with the arbiter would be out of
// date. Every node derives the same new one.
std::uint64_t IdAfterLeaving(const GroupCandidate& candidate) {
  std::string bytes;
  for (const std::uint64_t word : {candidate.database_id, candidate.logged->id, candidate.logged->generation})
    PutFixed(bytes, word);
  return Checksum(bytes) | 1;
}

// Sets the group's grouping and wholeness. Returns the databases that it turns out not to hold any more.
std::vector<std::size_t> Resolve(FoundGroup& group, std::span<const GroupCandidate> candidates) {
  const auto generation = [&](std::size_t place) { return candidates[place].logged->generation; };
  const Grouping& latest = *candidates[std::ranges::max(group.places, {}, generation)].logged;
  group.grouping = latest;
  std::uint64_t digest = 0;
  std::vector<std::size_t> current, outdated;
  for (const std::size_t place : group.places) {
    const bool is_current = generation(place) == latest.generation;
    (is_current ? current : outdated).push_back(place);
    if (is_current) digest ^= candidates[place].database_id;
  }
  group.whole = latest.id == 0 || digest == latest.digest;
  if (!group.whole) return {};  // The outdated ones may be about to get the same record.
  group.places = std::move(current);
  return outdated;
}

// Whether the grouping lists that database, or would if it kept all the names.
bool MayList(const Grouping& grouping, std::string_view name, std::string_view wanted) {
  const std::vector<std::string>& names = grouping.databases;
  if (grouping.size > names.size() && name > names.back()) return wanted.empty() || wanted == grouping.name;
  return std::ranges::binary_search(names, name);
}

bool IsComplete(const FoundGroup& group, std::span<const GroupCandidate> candidates,
                std::span<const Absentee> absentees) {
  return std::ranges::none_of(absentees, [&](const Absentee& absentee) {
    const auto goes_with = [&](std::size_t place) {
      const GroupCandidate& each = candidates[place];
      return each.name == absentee.name || (!each.wanted.empty() && each.wanted == absentee.wanted);
    };
    return !absentee.empty && (MayList(group.grouping, absentee.name, absentee.wanted) ||
                               std::ranges::any_of(group.places, goes_with));
  });
}

// A database that the operator took out of the configuration leaves its group. One that is still configured,
// but empty or made anew, was lost. Its namesake is marked too, or it would take writes as a new database.
void MarkLosses(std::vector<FoundGroup>& groups, std::span<const GroupCandidate> candidates,
                std::span<const Absentee> absentees) {
  for (FoundGroup& group : groups) {
    if (group.whole) continue;
    std::uint64_t digest = 0;
    std::string_view lost;
    std::vector<FoundGroup*> newcomers;
    for (FoundGroup& other : groups) {
      for (const std::size_t place : other.places) {
        const GroupCandidate& each = candidates[place];
        if (!MayList(group.grouping, each.name, &other == &group ? "" : each.wanted)) continue;
        digest ^= each.database_id;
        if (each.logged->id != 0) continue;
        newcomers.push_back(&other);
        lost = each.name;
      }
    }
    for (const Absentee& absentee : absentees) {
      if (absentee.empty && MayList(group.grouping, absentee.name, absentee.wanted)) lost = absentee.name;
    }
    // While a group is being formed, those that have yet to log it account for the rest.
    if (lost.empty() || digest == group.grouping.digest || !group.complete) continue;
    group.lost = lost;
    for (FoundGroup* newcomer : newcomers) newcomer->lost = candidates[newcomer->places.front()].name;
  }
}

// Databases that should be one group.
struct WantedSet {
  std::string_view name;
  std::vector<std::size_t> places;
  std::map<const FoundGroup*, std::size_t> origins;  // With how many come from each.
};

std::vector<WantedSet> FindWantedSets(std::span<const GroupCandidate> candidates,
                                      const std::vector<FoundGroup>& groups) {
  // A join waits for all the primaries that it concerns, or each would cause a new record in all the others.
  std::map<std::string_view, bool> blocked;
  const auto may_change = [&](const FoundGroup& group, const GroupCandidate& each) {
    return each.settled && group.complete && group.lost.empty();
  };
  for (const FoundGroup& group : groups) {
    for (const std::size_t place : group.places) {
      const GroupCandidate& each = candidates[place];
      if (each.primary) blocked[each.wanted] |= !may_change(group, each) || !each.may_move;
    }
  }
  std::map<std::tuple<std::string_view, std::size_t, std::uint64_t>, WantedSet> sets;
  for (const FoundGroup& group : groups) {
    for (const std::size_t place : group.places) {
      const GroupCandidate& each = candidates[place];
      if (!may_change(group, each)) continue;
      const bool stays = each.wanted.empty() || blocked[each.wanted];
      WantedSet& set = stays ? sets[{"", 0, group.id}] : sets[{each.wanted, each.arbiter, 0}];
      set.name = stays ? std::string_view(group.grouping.name) : each.wanted;
      set.places.push_back(place);
      ++set.origins[&group];
    }
  }
  std::vector<WantedSet> all;
  for (auto& [key, set] : sets) {
    std::ranges::sort(set.places);
    all.push_back(std::move(set));
  }
  return all;
}

// The group that goes on as this set: the largest of those whose first database is in it.
const FoundGroup* ChooseHeir(const WantedSet& set) {
  const FoundGroup* heir = nullptr;
  const auto rank = [&](const FoundGroup* group) {
    return std::tuple(group->grouping.name == set.name, set.origins.at(group), ~group->id);
  };
  for (const auto& [group, count] : set.origins) {
    if (!std::ranges::binary_search(set.places, group->places.front())) continue;
    if (heir == nullptr || rank(group) > rank(heir)) heir = group;
  }
  return heir;
}

}  // namespace

void AddToGrouping(Grouping& grouping, std::string_view name, std::uint64_t database_id) {
  ++grouping.size;
  grouping.digest ^= database_id;
  std::vector<std::string>& names = grouping.databases;
  names.emplace(std::ranges::upper_bound(names, name), name);
  if (names.size() > Grouping::kNamesKept) names.pop_back();
}

std::vector<FoundGroup> FindGroups(std::span<const GroupCandidate> candidates,
                                   std::span<const Absentee> absentees, Sabotage sabotage) {
  std::map<std::uint64_t, FoundGroup> by_id;
  for (std::size_t place = 0; place < candidates.size(); ++place) {
    const GroupCandidate& each = candidates[place];
    const bool alone = each.logged->id == 0 || sabotage == Sabotage::kNoGroups;
    by_id[alone ? each.database_id : each.logged->id].places.push_back(place);
  }
  std::vector<FoundGroup> groups;
  for (auto& [id, group] : by_id) {
    group.id = id;
    for (const std::size_t place : Resolve(group, candidates)) {
      const GroupCandidate& left = candidates[place];
      FoundGroup own{IdAfterLeaving(left), {}, true, {place}};
      own.grouping = {.id = own.id, .generation = left.logged->generation + 1};
      AddToGrouping(own.grouping, left.name, left.database_id);
      groups.push_back(std::move(own));
    }
    group.whole = group.whole || sabotage == Sabotage::kNoGroups;
    groups.push_back(std::move(group));
  }
  for (FoundGroup& group : groups) group.complete = IsComplete(group, candidates, absentees);
  MarkLosses(groups, candidates, absentees);
  return groups;
}

std::vector<std::optional<Grouping>> PlanGroups(std::span<const GroupCandidate> candidates,
                                                const std::vector<FoundGroup>& groups) {
  std::vector<std::optional<Grouping>> plan(candidates.size());
  for (const WantedSet& set : FindWantedSets(candidates, groups)) {
    const FoundGroup* const heir = ChooseHeir(set);
    if (set.name.empty() && heir != nullptr && heir->grouping.id == 0) continue;
    Grouping wanted{.id = heir != nullptr ? heir->id : IdAfterLeaving(candidates[set.places.front()]),
                    .name = std::string(set.name)};
    for (const auto& [group, count] : set.origins)
      wanted.generation = std::max(wanted.generation, group->grouping.generation + 1);
    for (const std::size_t place : set.places) {
      const GroupCandidate& each = candidates[place];
      AddToGrouping(wanted, each.name, each.database_id);
      // An earlier primary may have logged another group under this id, which this node never saw.
      wanted.generation = std::max(wanted.generation, FirstGenerationOf(each.epoch));
    }
    // Some have logged this very group already, and the rest follow.
    if (heir != nullptr && heir->grouping.digest == wanted.digest && heir->grouping.name == wanted.name)
      wanted = heir->grouping;
    for (const std::size_t place : set.places) {
      if (*candidates[place].logged != wanted) plan[place] = wanted;
    }
  }
  return plan;
}

}  // namespace redoubt
