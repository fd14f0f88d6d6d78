// What the core has to say of its last step, for `status`.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "shared/base/printed_command.h"
#include "shared/decision/core.h"

namespace redoubt {
namespace {

const char* ArbiterOption(bool by_bucket) { return by_bucket ? "--failover archive" : "--etcd"; }

std::string Forgetting(const std::vector<std::string>& names, const std::string& address,
                       const std::string& database) {
  constexpr std::size_t kCommandsMax = 3;
  std::vector<std::string> commands;
  for (std::size_t i = 0; i < std::min(names.size(), kCommandsMax); ++i)
    commands.push_back(DaemonCommand("forget", address, database, names[i]));
  if (commands.empty()) return {};
  if (names.size() == 1)
    return fmt::format("; if {} is gone for good, run {}", Mention(names.front()), commands.front());
  return fmt::format("; for each that is gone for good, run {}{}", fmt::join(commands, " or "),
                     names.size() > kCommandsMax ? ", and so on" : "");
}

}  // namespace

Obstacle Core::FindObstacle() const {
  if (view_.databases.front().id() == 0) return Obstacle::kNoLog;
  const std::optional<ArbiterState>& state = arbiter_.state();
  const LeaderRecord* const record = arbiter_.record();
  const auto is_delayed = [](const DatabaseView& database) { return database.wishes.delayed; };
  const auto lacks_archive = [&](const DatabaseView& database) {
    return !database.wishes.archives && DependsOnArchive(database);
  };
  if (leads_ && record != nullptr && !RecordNamesThisNode()) return Obstacle::kDeposed;
  if (state && state->unrelated) return Obstacle::kUnrelated;
  if (!leads_ && std::ranges::any_of(view_.databases, is_delayed)) return Obstacle::kDelayed;
  if (view_.arbiter_is_full) return Obstacle::kArbiterFull;
  if (!arbiter_.reachable()) return Obstacle::kNoArbiter;
  if (record == nullptr) return Obstacle::kRecordLost;
  if (!view_.whole) return Obstacle::kNotWhole;
  if (!working_ || !TakesPart()) return Obstacle::kNotWorking;
  if (!leads_ && !Eligible()) return Obstacle::kNotInSync;
  if (!Certain()) return Obstacle::kOutOfTouch;
  if (std::ranges::any_of(view_.databases, lacks_archive)) return Obstacle::kNoArchive;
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
  return names.empty() ? "its members" : Mention(fmt::to_string(fmt::join(names, ", ")));
}

std::string Core::ForgettingSilent(BootTime since) const {
  std::vector<std::string> names;
  for (const Member& member : others_) {
    if (contacts_.AnswerOf(member, since) == nullptr) names.push_back(member.name);
  }
  return Forgetting(names, options_.address, view_.databases.front().copy.name);
}

std::string Core::OwnCommand(std::string_view action) const {
  return DaemonCommand(action, options_.address, view_.databases.front().copy.name);
}

std::string Core::OfferToForce(const std::string& condition, std::string_view action) const {
  const auto is_fit = [](const DatabaseView& each) {
    return each.copy.primary || (each.working && !each.wishes.delayed);
  };
  if (!std::ranges::all_of(view_.databases, is_fit)) return {};
  return fmt::format("; only if {}, run {}", condition, OwnCommand(action));
}

std::string Core::RemedyForLostRecord(BootTime since) const {
  if (leads_) return ForgettingSilent(since);
  const Copy& own = view_.databases.front().copy;
  const auto primary = std::ranges::find(others_, own.leader, &Member::name);
  if (primary == others_.end()) return {};
  if (own.fed || contacts_.AnswerOf(*primary, std::max(since, now_ - options_.ttl)) != nullptr)
    return "; see " + StatusCommandFor(primary->address);
  return OfferToForce(fmt::format("the primary, {}, is down and stays down", Mention(own.leader)));
}

std::string Core::Explain(Obstacle obstacle) const {
  // A node that keeps its lease is running, though it may be out of this one's reach.
  const bool is_led = arbiter_.state() && arbiter_.state()->leader_lease != 0;
  switch (obstacle) {
    case Obstacle::kNoLog:
      return "it has no log yet";
    case Obstacle::kRecordLost:
      return fmt::format(
          "{} has no current record of this database, and a new one is waiting for {}; start every member "
          "with {}{}{}",
          ArbiterName(), Silent(arbiter_.lost_since().value_or(now_)), ArbiterOption(options_.by_bucket),
          options_.by_bucket ? " and the same --archive" : "",
          RemedyForLostRecord(arbiter_.lost_since().value_or(now_)));
    case Obstacle::kNotWorking:
      return "it is starting, seeding, rewinding or has failed";
    case Obstacle::kNotWhole:
      return MissingDatabases();
    case Obstacle::kDeposed:
      return fmt::format("{} gives epoch {} to {}; start that node{}", ArbiterName(),
                         arbiter_.record()->epoch(), Mention(arbiter_.record()->leader),
                         is_led ? "" : OfferToForce("it and its standbys in sync are down and stay down"));
    case Obstacle::kDelayed:
      return "it is a delayed standby";
    case Obstacle::kNotInSync:
      return "it is not in the in-sync set, so it may lack acknowledged commits; it joins once it has caught "
             "up with a primary";
    case Obstacle::kOutOfTouch: {
      std::string offer =
          is_led ? ""
                 : OfferToForce(fmt::format(
                       "it is down and stays down, and {} was not restored from a backup", ArbiterName()));
      if (const DatabaseView& first = view_.databases.front();
          !offer.empty() && others_.size() <= MinInSync(first) &&
          !(first.wishes.archives && MinInSync(first) == 1))
        offer += ", though --min-in-sync will then still refuse writes";
      return fmt::format(
          "this node has been out of touch, so it cannot tell that {}'s record is the latest, and waits "
          "for {}; start that{}",
          ArbiterName(), Silent(now_ - options_.ttl), offer);
    }
    case Obstacle::kNoArchive:
      return "the archive is the second copy of the last commits, and this node has no --archive; restart it "
             "with the primary's";
    case Obstacle::kPaused:
      return "automatic failover is paused; run " + OwnCommand("failover resume");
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
  // A bucket's is renewed only when the promises run low.
  if (options_.by_bucket && !tenures_.empty())
    standing.lease_left = std::max(tenures_.begin()->second.claim.until - now_, Duration());
  if (state && state->record) {
    standing.archived = !std::ranges::contains(state->record->seats, Lsa(), &Seat::archived);
    if (state->leader_lease != 0) standing.leader = state->record->leader;
    standing.epoch = state->record->epoch();
    standing.in_sync = {state->record->leader};
    for (const Member& member : state->record->InSync()) standing.in_sync.push_back(member.name);
  }
  constexpr std::array kFaults = {kNoArbiter, kArbiterFull, kUnrelated, kRecordLost, kDeposed, kOutOfTouch};
  standing.unhealthy = std::ranges::contains(kFaults, standing.obstacle);
  return standing;
}

std::string Core::MissingArbiter() const {
  const auto misses = [&](const DatabaseView& each) {
    return MissesArbiter(each.wishes, options_.elects, each.membership());
  };
  const auto found = std::ranges::find_if(view_.databases, misses);
  if (found == view_.databases.end()) return {};
  const bool by_bucket = found->membership().by_bucket;
  return fmt::format(
      "this cluster uses {}, so this node cannot lead without it; restart it with {} or, to end "
      "automatic failover, restart every member with {}, standbys first",
      by_bucket ? "its archive's bucket for failover" : "etcd", ArbiterOption(by_bucket),
      by_bucket ? "--failover off" : "--no-etcd");
}

std::string Core::MissingDatabases() const {
  if (!view_.lost.empty()) {
    return fmt::format(
        "{0} belongs to a group, but this node has lost its data; make sure that a node which has it is the "
        "primary, and start {0} here empty, with `follow`; if its data is given up, take {0} out of the "
        "configuration on every node before you serve it anew",
        Mention(view_.lost));
  }
  const Grouping& group = view_.grouping;
  const auto is_current = [&](const DatabaseView& each) {
    return each.membership().group.generation == group.generation;
  };
  const auto current = static_cast<std::uint64_t>(std::ranges::count_if(view_.databases, is_current));
  return fmt::format(
      "the databases {}{} change their primary together, and this node {}; serve them all here, or give each "
      "its own `group` on the primary",
      Mention(fmt::to_string(fmt::join(group.databases, ", "))),
      group.size > group.databases.size() ? " and others" : "",
      current < group.size ? fmt::format("has {} of those {}", current, group.size)
                           : "has others in their place");
}

std::string Core::ClaimProblem(const DatabaseView& database, const Tenure& tenure) const {
  if (!tenure.alarm.empty()) return tenure.alarm;
  if (!view_.lost.empty()) return MissingDatabases();
  if (!leads_ && handing_.successor.empty() && opening_ == 0) {
    return "this node is the primary of only some databases of their group, so it takes no writes; start the "
           "node that has taken over the rest" +
           OfferToForce("that node is down and stays down");
  }
  if (AwaitsArchiveCheck(database, tenure)) {
    return "the archive was the second copy of the last commits, so this primary takes no writes until it "
           "has found that its log has all that is there" +
           OfferToForce("this node's data is right");
  }
  if (now_ >= tenure.claim.until && options_.elects && !resuming_) {
    return fmt::format(
        "this primary has neither its lease in {} nor word from every standby in sync, so it takes no writes",
        ArbiterName());
  }
  if (now_ >= tenure.claim.until) {
    return fmt::format("{}: it waits to hear from {}; start every member{}{}",
                       resuming_ ? "after a power cut or a failed flush, this primary replicates nothing, "
                                   "since its members may have "
                                   "commits that it lost"
                                 : "it is not confirmed that this node is still the primary",
                       Silent(started_), ForgettingSilent(started_),
                       OfferToForce("no other node was promoted"));
  }
  if (!database.membership().sync) return {};
  const auto is_connected = [&](const Member& member) {
    return std::ranges::any_of(database.followers, [&](const FollowerProgress& each) {
      return each.connected && each.node.name == member.name;
    });
  };
  for (const Member& member : tenure.tracker.WaitedFor()) {
    if (is_connected(member)) continue;
    return fmt::format(
        "writes are waiting for {}, a standby in sync that does not answer; start it, or run {}",
        Mention(member.name), DaemonCommand("forget", options_.address, database.copy.name, member.name));
  }
  if (tenure.claim.needs_archive && (database.archive_fails || tenure.claim.copies() < MinInSync(database)))
    return "writes are waiting for the archive, which is their second copy while no standby is in sync";
  if (tenure.claim.copies() >= MinInSync(database)) return {};
  std::vector<std::string> absent;
  for (const Member& member : others_) {
    if (!is_connected(member)) absent.push_back(member.name);
  }
  return fmt::format(
      "guarded writes are refused, since {0} standbys are in sync and --min-in-sync is {1}; start a standby "
      "or, to go on without, restart this node with --min-in-sync {0}, which holds until you choose again{2}",
      tenure.claim.in_sync.size(), MinInSync(database),
      Forgetting(absent, options_.address, database.copy.name));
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
                    .problem = MissingArbiter(),
                    .min_in_sync = MinInSync(*database)};
  if (standing.problem.empty()) standing.problem = taking_.problem;
  if (standing.problem.empty() && database->copy.primary)
    standing.problem = tenure != nullptr ? ClaimProblem(*database, *tenure) : "the node is starting";
  if (standing.problem.empty() && named_ && opening_ == 0 && !options_.elects && named_since_) {
    standing.problem = fmt::format("{} stepped down for this node, which waits to hear from {}; start that{}",
                                   Mention(database->copy.leader), Silent(*named_since_),
                                   OfferToForce("it is down and stays down"));
  }
  const bool is_vacant = arbiter_.record() != nullptr && arbiter_.state()->leader_lease == 0 && !leads_;
  if (standing.problem.empty() && is_vacant && FindObstacle() == Obstacle::kPaused)
    standing.problem = "no node leads, and " + Explain(Obstacle::kPaused);
  if (standing.problem.empty() && is_vacant && database->restored && FindObstacle() == Obstacle::kNotInSync) {
    standing.problem =
        "no node leads, and this one was restored from the archive, which may lack the last commits" +
        OfferToForce("every node that was in sync has lost its disk, or stays down");
  }
  if (standing.problem.empty() && database->restored && opening_ == 0 &&
      !(others_.empty() && view_.contacts.empty())) {
    standing.problem = fmt::format(
        "this node was restored from the archive, which may lack the last commits, and it waits for {}; "
        "start "
        "every member{}",
        Silent(started_), OfferToForce("the others are down and stay down"));
  }

  if (!view_.whole) {
    standing.lesser_problem = MissingDatabases();
  } else if (tenure != nullptr && tenure->claim.in_sync.empty() && tenure->claim.archive_in_sync) {
    if (!others_.empty())
      standing.lesser_problem =
          "no standby is in sync, so each commit waits for the archive; start a standby" +
          ForgettingSilent(now_ - options_.ttl);
  } else if (tenure != nullptr && logged.sync && tenure->claim.in_sync.empty()) {
    standing.lesser_problem = "no standby is in sync, so commits are on this node alone; start a standby";
  } else if (logged.elects && logged.members.size() == 2 && !logged.min_in_sync &&
             !database->wishes.min_in_sync && !database->wishes.archives) {
    standing.lesser_problem =
        "a failover would leave this pair read-only, since a commit needs two disks; add a third node or an "
        "--archive or, on "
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
