#include "shared/cluster/coordinator.h"

#include <fmt/format.h>

#include "redoubt/v1/election.pb.h"
#include "shared/base/poll.h"
#include "shared/base/printed_command.h"
#include "shared/cluster/report_message.h"

namespace redoubt {

Coordinator::Coordinator(const NodeContext& node)
    : node_(node),
      task_(
          Lane::kCommands, [this] { Regroup(); },
          [this](const Error& error) {
            const std::lock_guard lock(mutex_);
            failure_ = fmt::format("this node cannot keep its groups: {}; restart the daemon", error.what());
          }) {}

void Coordinator::Expect(std::map<std::string, std::string> databases) {
  const std::lock_guard lock(mutex_);
  expected_ = std::move(databases);
  task_.Wake();
}

void Coordinator::Close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
}

void Coordinator::Add(const std::string& name, std::shared_ptr<Governed> database, ClusterOptions options) {
  const std::lock_guard lock(mutex_);
  entries_[name] = {std::move(database), std::move(options)};
  task_.Wake();
}

void Coordinator::Remove(const std::string& name) {
  const std::lock_guard lock(mutex_);
  const auto removed = entries_.extract(name);
  if (removed && removed.mapped().group) removed.mapped().group->Release(*removed.mapped().database, false);
  task_.Wake();
}

void Coordinator::Regroup() {
  // They end outside the lock, as that may take a while.
  std::map<std::uint64_t, std::shared_ptr<Group>> earlier;
  const std::lock_guard lock(mutex_);
  // A pass looks at every database, and each of thousands asks for one as it starts.
  const Instant start = Now();
  if (start < next_pass_) return task_.WakeAfter(next_pass_ - start);

  Seen seen;
  std::vector<Entry*> blank;
  for (auto& [name, entry] : entries_) {
    DatabaseView view = entry.database->View();
    entry.known = view.known();
    entry.database_id = view.id();
    view.id() == 0 ? blank.push_back(&entry) : void(seen.emplace_back(&entry, std::move(view)));
  }
  std::ranges::sort(seen, {}, [](const auto& each) { return each.second.id(); });

  std::vector<GroupCandidate> candidates;
  std::vector<const FailoverOptions*> arbiters;
  for (const auto& [entry, view] : seen) {
    const ClusterOptions& options = entry->options;
    auto arbiter =
        std::ranges::find(arbiters, options.failover, [](const FailoverOptions* each) { return *each; });
    if (arbiter == arbiters.end()) arbiter = arbiters.insert(arbiter, &options.failover);
    const Group::Readiness readiness = entry->group ? entry->group->readiness() : Group::Readiness();
    candidates.push_back({view.copy.name, view.id(), &view.membership().group, options.group,
                          static_cast<std::size_t>(arbiter - arbiters.begin()), view.copy.primary,
                          readiness.settled, readiness.may_move, view.copy.epoch});
  }
  const std::vector<Absentee> absentees = FindAbsentees();
  const std::vector<FoundGroup> found = FindGroups(candidates, absentees, ChosenSabotage());
  const std::vector<std::optional<Grouping>> plan =
      closed_ ? std::vector<std::optional<Grouping>>(candidates.size()) : PlanGroups(candidates, found);

  earlier = std::exchange(groups_, {});
  groups_by_database_.clear();
  for (const FoundGroup& group : found) {
    Group::Makeup makeup{.grouping = group.grouping,
                         .whole = group.whole,
                         .complete = group.complete && !closed_,
                         .lost = group.lost};
    std::vector<Entry*> entries;
    for (const std::size_t place : group.places) {
      const auto& [entry, view] = seen[place];
      entries.push_back(entry);
      makeup.places.push_back({entry->database, view.id(), view.membership().group, view.known(),
                               !entry->options.group.empty(), plan[place]});
    }
    Place(group.id, entries, std::move(makeup), earlier);
  }
  Group::Makeup unseeded;
  for (const Entry* entry : blank)
    unseeded.places.push_back({.database = entry->database, .known = entry->known});
  if (!blank.empty()) Place(0, blank, std::move(unseeded), earlier);
  for (const auto& [id, group] : earlier) group->Assign({});
  ExplainSplits(seen, absentees);
  next_pass_ = Now() + 4 * (Now() - start);
}

std::vector<Absentee> Coordinator::FindAbsentees() const {
  std::vector<Absentee> absentees;
  for (const auto& [name, group] : expected_) {
    const auto entry = entries_.find(name);
    const bool known = entry != entries_.end() && entry->second.known;
    if (!known || entry->second.database_id == 0) absentees.push_back({name, group, known});
  }
  return absentees;
}

void Coordinator::ExplainSplits(const Seen& seen, std::span<const Absentee> absentees) {
  struct Sample {
    std::string_view primary, standby, other_primary, absent;
    const Group* group = nullptr;  // The primary's. The other is in another.
  };
  std::map<std::string_view, Sample> by_group;
  Sample shared;  // Of all the databases that other nodes have too.
  for (const auto& [entry, view] : seen) {
    Sample& sample = by_group[entry->options.group];
    if (!view.copy.primary) {
      sample.standby = shared.standby = view.copy.name;
      continue;
    }
    if (view.membership().members.size() > 1) shared.primary = view.copy.name;
    if (sample.group == nullptr) sample.group = entry->group.get();
    (sample.group == entry->group.get() ? sample.primary : sample.other_primary) = view.copy.name;
  }
  for (const Absentee& absentee : absentees) {
    if (!absentee.empty) by_group[absentee.wanted].absent = absentee.name;
  }
  const auto is_split = [](const Sample& sample) {
    return !sample.primary.empty() && !sample.standby.empty();
  };
  const auto describe_split = [this](const Sample& sample, const char* alternative) {
    return fmt::format(
        "the application needs {} and {} on one node, but this one is the primary of only the first; to "
        "have them all on {}, run {}; or {}",
        Mention(sample.primary), Mention(sample.standby), Mention(node_.name),
        DaemonCommand("promote --all", node_.address), alternative);
  };
  for (const auto& [entry, view] : seen) {
    const ClusterOptions& options = entry->options;
    const Sample& sample = by_group[options.group];
    const bool together = !options.group.empty() && options.group_is_needed;
    entry->apart.clear();
    if (options.exec_needs_all && is_split(shared)) {
      entry->apart = describe_split(shared, "serve those that it does not need from another daemon");
    } else if (together && is_split(sample)) {
      entry->apart = describe_split(sample, "give each its own `group`");
    } else if (together && !sample.other_primary.empty()) {
      entry->apart = fmt::format(
          "{} and {} are not one group yet, so they could end up on different nodes; {}", sample.primary,
          sample.other_primary,
          sample.absent.empty()
              ? "they join once both take writes, all their members are connected and failover is not paused"
              : fmt::format("they join once {} runs, or is taken out of the configuration", sample.absent));
    }
  }
}

void Coordinator::Place(std::uint64_t id, const std::vector<Entry*>& entries, Group::Makeup makeup,
                        std::map<std::uint64_t, std::shared_ptr<Group>>& earlier) {
  const auto elects =
      std::ranges::find_if(entries, [](const Entry* entry) { return entry->options.failover.in_use(); });
  const FailoverOptions& failover = (elects != entries.end() ? *elects : entries.front())->options.failover;
  const auto kept = earlier.find(id);
  const std::shared_ptr<Group> group = groups_[id] =
      kept != earlier.end() && kept->second->failover() == failover
          ? earlier.extract(kept).mapped()
          : std::make_shared<Group>(node_, id, failover, task_.Waker());
  for (Entry* entry : entries) {
    // Two groups never steer one database.
    if (entry->group && entry->group != group) entry->group->Release(*entry->database, true);
    entry->group = groups_by_database_[entry->database_id] = group;
    const std::string& follow = entry->options.follow;
    if (!follow.empty() && follow != node_.address && std::ranges::count(makeup.contacts, follow) == 0)
      makeup.contacts.push_back(follow);
  }
  group->Assign(std::move(makeup));
}

const Coordinator::Entry* Coordinator::Find(const std::string& name) const {
  const auto found = entries_.find(name);
  return found != entries_.end() && found->second.group ? &found->second : nullptr;
}

std::shared_ptr<Group> Coordinator::FindAddressee(const PeerReport& poll, bool any_name) const {
  if (const auto same = groups_.find(poll.group_id); same != groups_.end()) return same->second;
  for (const Copy& copy : poll.copies) {
    const auto found = groups_by_database_.find(copy.database_id);
    if (found != groups_by_database_.end()) return found->second;
  }
  // What it has under that name may be empty, or another database.
  for (const Copy& copy : poll.copies) {
    if (const Entry* entry = Find(copy.name)) return entry->group;
  }
  return any_name && expected_.size() == 1 && entries_.size() == 1 ? entries_.begin()->second.group : nullptr;
}

v1::GroupReport Coordinator::Answer(const v1::GroupReport& message) {
  PeerReport poll = FromMessage(message);
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Group> group = FindAddressee(poll, !message.exact_name());
  lock.unlock();
  if (const std::optional<PeerReport> answer = group ? group->Answer(std::move(poll)) : std::nullopt)
    return ToMessage(*answer);
  throw Error(Fault::kUnreachable, fmt::format("{} serves no such database at present", node_.name));
}

std::shared_ptr<Group> Coordinator::GroupOf(const std::string& name) const {
  std::shared_ptr<Group> group;
  // A command typed right after the start finds the node ready.
  const bool found = PollUntil(1s, [&] {
    const std::lock_guard lock(mutex_);
    if (const Entry* entry = Find(name)) group = entry->group;
    return group != nullptr;
  });
  if (!found)
    throw Error(Fault::kUnreachable, fmt::format("{} is not ready", Mention(node_.name)),
                "see " + StatusCommandFor());
  return group;
}

PromotionOutcome Coordinator::Promote(const std::string& name, PromotionRequest request,
                                      const Group::Listener& listener) {
  // A database changes its group when it is first seeded, or when its primary regroups.
  for (;;) {
    const std::shared_ptr<Group> group = GroupOf(name);
    const std::optional<PromotionOutcome> outcome = group->Promote(request, listener);
    if (outcome && (!outcome->error || GroupOf(name) == group)) return *outcome;
    listener("");
  }
}

std::pair<std::string, std::string> Coordinator::Problems(const std::string& name) const {
  std::unique_lock lock(mutex_);
  if (!failure_.empty()) return {failure_, ""};
  const Entry* const found = Find(name);
  if (found == nullptr) return {"the node is starting", ""};
  const auto [group, id, apart] = std::tuple(found->group, found->database_id, found->apart);
  lock.unlock();
  std::pair<std::string, std::string> problems = group->Problems(id);
  if (!apart.empty()) problems.second = apart;
  return problems;
}

void Coordinator::Describe(const std::string& name, v1::DatabaseStatus& status) const {
  std::unique_lock lock(mutex_);
  const Entry* const found = Find(name);
  if (found == nullptr) return;
  const auto [group, id] = std::pair(found->group, found->database_id);
  lock.unlock();
  group->Describe(id, status);
}

}  // namespace redoubt
