// What the core has to say of its last step, for `status`.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "shared/decision/core.h"

namespace redoubt {

Obstacle Core::FindObstacle() const {
  if (view_.databases.front().id() == 0) return Obstacle::kNoLog;
  const std::optional<ArbiterState>& state = arbiter_.state();
  const LeaderRecord* const record = arbiter_.record();
  const auto is_delayed = [](const DatabaseView& database) { return database.wishes.delayed; };
  if (leads_ && record != nullptr && !RecordNamesThisNode()) return Obstacle::kDeposed;
  if (state && state->unrelated) return Obstacle::kUnrelated;
  if (!leads_ && std::ranges::any_of(view_.databases, is_delayed)) return Obstacle::kDelayed;
  if (view_.arbiter_is_full) return Obstacle::kEtcdFull;
  if (!arbiter_.reachable()) return Obstacle::kNoEtcd;
  if (record == nullptr) return Obstacle::kRecordLost;
  if (!view_.whole) return Obstacle::kNotWhole;
  if (!working_ || !TakesPart()) return Obstacle::kNotWorking;
  if (!leads_ && !Eligible()) return Obstacle::kNotInSync;
  if (!Certain()) return Obstacle::kOutOfTouch;
  return state->paused && !leads_ ? Obstacle::kPaused : Obstacle::kNone;
}

std::string Core::Silent(BootTime since) const {
  std::vector<std::string> names;
  for (const Member& member : others_) {
    const PeerReport* const answer = contacts_.AnswerOf(member, since);
    const auto is_there = [&](const DatabaseView& each) { return answer->Find(each.id()) != nullptr; };
    if (answer == nullptr) {
      names.push_back(member.name);
    } else if (const auto lacking = std::ranges::find_if_not(view_.databases, is_there);
               lacking != view_.databases.end()) {
      names.push_back(fmt::format("{} (which does not serve {})", member.name, lacking->copy.name));
    }
  }
  return names.empty() ? "its members" : fmt::to_string(fmt::join(names, ", "));
}

std::string Core::Explain(Obstacle obstacle) const {
  switch (obstacle) {
    case Obstacle::kNoLog:
      return "it has no log yet";
    case Obstacle::kRecordLost:
      return fmt::format(
          "etcd has no current record of this database, and a new one is waiting for {}; start every member "
          "with --etcd; if one is gone for good, {}",
          Silent(arbiter_.lost_since().value_or(now_)),
          leads_ ? "`redoubt forget` it"
                 : "`redoubt forget` it on the primary or, if it was the primary, run `redoubt promote "
                   "--force` on a standby");
    case Obstacle::kNotWorking:
      return "it is starting, seeding, rewinding or has failed";
    case Obstacle::kNotWhole:
      return MissingDatabases();
    case Obstacle::kDeposed:
      return fmt::format(
          "etcd gives epoch {} to {}; start that node, or run `redoubt promote --force` if it is lost",
          arbiter_.record()->epoch(), arbiter_.record()->leader);
    case Obstacle::kDelayed:
      return "it is a delayed standby";
    case Obstacle::kNotInSync:
      return "it is not in the in-sync set, so it may lack acknowledged commits; it joins once it has caught "
             "up with a primary";
    case Obstacle::kOutOfTouch:
      return fmt::format(
          "this node has been out of touch, so it cannot tell that etcd's record is the latest, and waits "
          "for {}; start that or, if it is lost and etcd was not restored from a backup, run `redoubt "
          "promote --force` here{}",
          Silent(now_ - options_.ttl),
          others_.size() <= MinInSync(view_.databases.front())
              ? ", though --min-in-sync will then still refuse writes"
              : "");
    case Obstacle::kPaused:
      return "automatic failover is paused; run `redoubt failover resume`";
    default:
      return {};
  }
}

ElectionStanding Core::Election() const {
  using enum Obstacle;
  ElectionStanding standing{.obstacle = FindObstacle(), .reachable = arbiter_.reachable()};
  standing.explanation = Explain(standing.obstacle);
  const std::optional<ArbiterState>& state = arbiter_.state();
  standing.paused = state && state->paused;
  if (arbiter_.holds_key() && leads_)
    standing.lease_left = std::max(arbiter_.renewed() + options_.ttl - now_, Duration());
  if (state && state->record) {
    if (state->leader_lease != 0) standing.leader = state->record->leader;
    standing.epoch = state->record->epoch();
    standing.in_sync = {state->record->leader};
    for (const Member& member : state->record->InSync()) standing.in_sync.push_back(member.name);
  }
  constexpr std::array kFaults = {kNoEtcd, kEtcdFull, kUnrelated, kRecordLost, kDeposed, kOutOfTouch};
  standing.unhealthy = std::ranges::find(kFaults, standing.obstacle) != kFaults.end();
  return standing;
}

std::string Core::MissingEtcd() const {
  const auto misses = [&](const DatabaseView& each) {
    return MissesEtcd(each.wishes, options_.elects, each.membership());
  };
  if (std::ranges::none_of(view_.databases, misses)) return {};
  return "this cluster uses etcd, so this node cannot lead without it; restart it with --etcd or, to end "
         "automatic failover, restart every member with --no-etcd, standbys first";
}

std::string Core::MissingDatabases() const {
  if (!view_.lost.empty()) {
    return fmt::format(
        "{0} belongs to a group, but this node has lost its data; make sure that a node which has it is the "
        "primary, and start {0} here empty, with `follow`; if its data is given up, take {0} out of the "
        "configuration on every node before you serve it anew",
        view_.lost);
  }
  const Grouping& group = view_.grouping;
  const auto is_current = [&](const DatabaseView& each) {
    return each.membership().group.generation == group.generation;
  };
  const auto current = static_cast<std::uint64_t>(std::ranges::count_if(view_.databases, is_current));
  return fmt::format(
      "the databases {}{} change their primary together, and this node {}; serve them all here, or give each "
      "its own `group` on the primary",
      fmt::join(group.databases, ", "), group.size > group.databases.size() ? " and others" : "",
      current < group.size ? fmt::format("has {} of those {}", current, group.size)
                           : "has others in their place");
}

std::string Core::ClaimProblem(const DatabaseView& database, const Tenure& tenure) const {
  if (!tenure.alarm.empty()) return tenure.alarm;
  if (!view_.lost.empty()) return MissingDatabases();
  if (!leads_ && handing_.successor.empty() && opening_ == 0) {
    return "this node is the primary of only some databases of their group, so it takes no writes; start the "
           "node that has taken over the rest, or run `redoubt promote --force` here";
  }
  if (now_ >= tenure.claim.until && options_.elects) {
    return "this primary has neither its lease in etcd nor word from every standby in sync, so it takes no "
           "writes";
  }
  if (now_ >= tenure.claim.until) {
    return fmt::format(
        "it is not confirmed that this node is still the primary: it waits to hear from {}; start every "
        "member, or `redoubt forget` those that are gone, or run `redoubt promote --force` here if none was "
        "promoted",
        Silent(started_));
  }
  if (!database.membership().sync) return {};
  for (const Member& member : tenure.tracker.WaitedFor()) {
    const auto follower = std::ranges::find_if(database.followers, [&](const FollowerProgress& each) {
      return each.connected && each.node.name == member.name;
    });
    if (follower != database.followers.end()) continue;
    return fmt::format(
        "writes are waiting for {0}, a standby in sync that does not answer; start it, or run `redoubt "
        "forget {0}`",
        member.name);
  }
  if (tenure.claim.in_sync.size() >= MinInSync(database)) return {};
  return fmt::format(
      "guarded writes are refused, since {} standbys are in sync and --min-in-sync is {}; start a standby "
      "or, to go on without, `redoubt forget` those that are down and restart this node with --min-in-sync "
      "{}, which holds until you choose again",
      tenure.claim.in_sync.size(), MinInSync(database), tenure.claim.in_sync.size());
}

Standing Core::StandingOf(std::uint64_t database_id) const {
  const DatabaseView* const database = FindDatabase(database_id);
  if (database == nullptr || database_id == 0) return {.state = "standby"};
  const Membership& logged = database->membership();
  const Tenure* const tenure = FindTenure(*database);
  const bool promoting = promotion_ && promotion_->stage != Promotion::Stage::kGettingReady;
  const bool leaving = (!handing_.successor.empty() && handing_.failure.empty()) ||
                       later_[database - view_.databases.data()].epoch != 0;
  Standing standing{.state = database->copy.primary                 ? leaving ? "to-be-standby" : "active"
                             : promoting || named_ || opening_ != 0 ? "to-be-active"
                                                                    : "standby",
                    .problem = MissingEtcd(),
                    .min_in_sync = MinInSync(*database)};
  if (standing.problem.empty() && database->copy.primary)
    standing.problem = tenure != nullptr ? ClaimProblem(*database, *tenure) : "the node is starting";
  if (standing.problem.empty() && named_ && opening_ == 0 && !options_.elects && named_since_) {
    standing.problem = fmt::format(
        "{} stepped down for this node, which waits to hear from {}; start that, or run `redoubt promote "
        "--force` here",
        database->copy.leader, Silent(*named_since_));
  }

  if (!view_.whole) {
    standing.lesser_problem = MissingDatabases();
  } else if (tenure != nullptr && logged.sync && tenure->claim.in_sync.empty()) {
    standing.lesser_problem = "no standby is in sync, so commits are on this node alone; start a standby";
  } else if (logged.elects && logged.members.size() == 2 && !logged.min_in_sync &&
             !database->wishes.min_in_sync) {
    standing.lesser_problem =
        "a failover would leave this pair read-only, since a commit needs two disks; add a third node or, on "
        "the primary, choose --min-in-sync 1 to accept that, or --min-in-sync 0 to go on alone";
  }
  for (const Member& member : others_) {
    const Contacts::Contact* const contact = contacts_.At(member.address);
    if (contact != nullptr && contact->settled != BootTime::min() && !contact->answer)
      standing.undiallable.push_back(member.address);
  }
  return standing;
}

}  // namespace redoubt
