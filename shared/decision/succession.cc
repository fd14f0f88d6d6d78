// How a node comes to open an epoch. It opens the same one in every database of the group, and first stores a
// pledge to do so, by which a restart finishes the rest.
#include <tuple>
#include <utility>

#include "shared/decision/core.h"
#include "shared/decision/grouping.h"

namespace redoubt {
namespace {

auto RankOf(const PeerReport& report) {
  std::uint64_t bytes = 0;
  for (const Copy& copy : report.copies) bytes += copy.end.lsa.byte;
  return std::tuple(report.epoch(), report.leads(), bytes, report.candidate, report.priority);
}

bool Outranks(const PeerReport& one, const PeerReport& other) {
  return RankOf(one) != RankOf(other) ? RankOf(one) > RankOf(other) : one.name < other.name;
}

// All that hold the seat's acknowledged commits.
Members NamedIn(const LeaderRecord& record, const Seat& seat) {
  Members named = seat.in_sync;
  named.push_back({record.leader, record.address, seat.leader_incarnation});
  return named;
}

// A record that was restored may name a member that has left the set since. The last primary's log does not.
bool IsFlagged(const DatabaseView& database, const Member& member) {
  const Member* const logged = database.membership().Find(member.name);
  return logged != nullptr && logged->in_sync;
}

}  // namespace

bool Core::HasOpened(const DatabaseView& database) const {
  return opening_ != 0 && database.copy.epoch >= opening_;
}

void Core::BeginOpening(std::uint32_t epoch, std::string_view cause) {
  opening_ = last_opening_ = epoch;
  opening_cause_ = cause;
  // One database opens its epoch in one step, and so needs no pledge.
  if (view_.databases.size() > 1 || !view_.whole) SetPledge({pledge_.version, epoch});
}

void Core::TendOpening() {
  if (opening_ == 0 && pledge_.epoch != 0) {
    const auto opened = [&](const DatabaseView& each) {
      return each.copy.primary && each.copy.epoch == pledge_.epoch;
    };
    const auto may_have = [](const DatabaseView& each) { return !each.known(); };
    if (std::ranges::any_of(view_.databases, opened)) {
      BeginOpening(pledge_.epoch, kByEarlierRun);
    } else if (view_.complete && std::ranges::none_of(view_.databases, may_have)) {
      SetPledge({pledge_.version, 0});
    }
  }
  if (opening_ == 0) return;
  const bool done =
      (view_.whole || view_.complete) &&
      std::ranges::all_of(view_.databases, [&](const DatabaseView& each) { return HasOpened(each); });
  const LeaderRecord* const record = arbiter_.record();
  const bool overtaken =
      std::ranges::any_of(later_, [&](const Later& later) { return later.epoch > opening_; }) ||
      (record != nullptr && record->epoch() >= opening_ &&
       (record->leader != options_.name || record->epoch() > opening_));
  if (!done && !overtaken) return;
  if (done) ++openings_;
  opening_ = 0;
  SetPledge({pledge_.version, 0});
}

void Core::OrderOpening(Decision& decision) const {
  if (opening_ == 0 || !pledge_in_force_) return;
  Grouping group = view_.grouping;
  const auto opened = [&](const DatabaseView& each) { return HasOpened(each); };
  if (const auto first = std::ranges::find_if(view_.databases, opened); first != view_.databases.end()) {
    group = first->membership().group;
  } else if (group.id != 0) {
    group = {group.id, std::max(group.generation + 1, FirstGenerationOf(opening_)), group.name};
    for (const DatabaseView& database : view_.databases)
      AddToGrouping(group, database.copy.name, database.id());
  }
  for (std::size_t i = 0; i < view_.databases.size(); ++i) {
    const DatabaseView& database = view_.databases[i];
    if (HasOpened(database)) continue;
    Membership membership = database.membership();
    const bool was_in_log = !membership.elects;
    membership.sync = RunsSync(database.wishes, options_.elects, membership);
    membership.elects = options_.elects;
    membership.by_bucket = options_.elects && options_.by_bucket;
    const Seat* const seat = arbiter_.SeatOf(database.id());
    membership.archived =
        options_.elects && (seat != nullptr ? seat->archived != Lsa() : database.wishes.archives);
    membership.group = group;
    // After force, writes must not wait for those that are gone, and the rest soon join again. With an
    // arbiter, any may be in the record.
    for (Member& member : membership.members) {
      member.in_sync =
          options_.elects || (member.in_sync && was_in_log &&
                              (opening_cause_ == kBySwitchover || opening_cause_ == kByResumption));
    }
    // It takes the place of a lone node, whatever that was called.
    if (database.restored && opening_cause_ != kByForce && membership.members.size() == 1)
      membership.members.clear();
    std::erase_if(membership.members, [&](const Member& member) {
      return forgotten_.contains(member.name) || (IsSelf(member, database) && member.name != options_.name);
    });
    membership.Set({options_.name, options_.address, database.copy.incarnation, membership.sync});
    decision.databases[i].orders = {.move = Orders::Move::kOpen,
                                    .epoch = opening_,
                                    .cause = opening_cause_,
                                    .membership = std::move(membership)};
  }
}

void Core::Succeed(Decision& decision) {
  named_since_ = named_ ? std::optional(named_since_.value_or(now_)) : std::nullopt;
  if (options_.elects) return SucceedByElection(decision);
  if (resumes_) return ResumeOnceConfirmed(decision);
  if (std::ranges::all_of(view_.databases, &DatabaseView::restored)) return LeadOnceRestored(decision);
  if (opening_ != 0 || pledge_.epoch != 0 || !named_ || !working_ || !view_.whole ||
      !MissingArbiter().empty())
    return;
  if (std::ranges::any_of(view_.databases, &DatabaseView::stuck)) return;
  // A step-down may be old, and another node forced in since.
  const auto vouched_for = [&](const DatabaseView& database) { return AllVouch(database, *named_since_); };
  if ((promotion_ && promotion_->handed_over) || std::ranges::all_of(view_.databases, vouched_for))
    return BeginOpening(epoch_ + 1, kBySwitchover);
  PollMembers(std::clamp<Duration>((now_ - *named_since_) / 4, 5ms, 500ms), decision);
}

// A member vouches only once this node has all of its log. A step-down that the power cut left half done
// cannot be finished in this epoch, so the node takes the whole group back.
void Core::ResumeOnceConfirmed(Decision& decision) {
  if (opening_ != 0 || pledge_.epoch != 0 || !working_ || !view_.lost.empty() || !MissingArbiter().empty() ||
      Deposed())
    return;
  const auto vouched_for = [&](const DatabaseView& database) {
    const Tenure* const tenure = FindTenure(database);
    return (tenure != nullptr ? tenure->alarm.empty() : !database.copy.primary) &&
           AllVouch(database, *resuming_since_);
  };
  if (std::ranges::all_of(view_.databases, vouched_for) && !SomeMemberIsFedByAnother(*resuming_since_) &&
      (view_.whole || view_.complete))
    return BeginOpening(epoch_ + 1, kByResumption);
  PollMembers(std::clamp<Duration>((now_ - *resuming_since_) / 4, 5ms, 500ms), decision);
}

// The archive may lack the last commits, and a promotion too. So a lone node's heir goes on if that is
// silent, unless it was meant to follow it. With other members only the last primary's heir does, once it has
// all that each of them has.
void Core::LeadOnceRestored(Decision& decision) {
  if (opening_ != 0 || pledge_.epoch != 0 || !working_ || !view_.whole || !MissingArbiter().empty()) return;
  bool may = true;
  for (const DatabaseView& database : view_.databases) {
    const Members& members = database.membership().members;
    const Copy& own = database.copy;
    const bool was_alone = members.size() == 1;
    may = may && (was_alone ? view_.contacts.empty()
                            : ((own.successor.empty() ? own.leader : own.successor) == options_.name &&
                               AllVouch(database, started_)));
    for (const Member& member : members) {
      if (member.address == options_.address) continue;
      may = contacts_.Settle(now_, member.address, started_, decision) && may;
      contacts_.Poll(now_, member.address, kHurry * 5, decision);
      const SharedReport& answer = contacts_.At(member.address)->answer;
      const Copy* const copy = answer ? answer->Find(database.id()) : nullptr;
      if (copy == nullptr) continue;
      may = may && !was_alone && !copy->primary && !copy->fed;
      fetching_ = fetching_ || IsFurther(*answer);
    }
  }
  if (may) BeginOpening(epoch_ + 1, kByRestore);
}

// The record still names this node, so its own log has every acknowledged commit, unless it was rolled back.
// Then a member has more, which it takes first.
std::optional<LeaderRecord> Core::ResumptionRecord(Decision& decision) {
  PollMembers(std::clamp<Duration>((now_ - *resuming_since_) / 4, 5ms, Round()), decision);
  const auto has_no_more = [&](const Member& member) {
    const PeerReport* const answer = contacts_.AnswerOf(member, *resuming_since_);
    return answer != nullptr ? !IsFurther(*answer)
                             : contacts_.At(member.address)->settled >= *resuming_since_;
  };
  const auto is_calm = [](const auto& entry) { return entry.second.alarm.empty(); };
  // A database that comes from another group may have been elected there.
  const auto belongs_here = [&](const DatabaseView& database) {
    return arbiter_.record()->Find(database.id()) != nullptr || AllKnowOfMove(database, *resuming_since_);
  };
  const auto archive_has_no_more = [&](const DatabaseView& database) {
    return !database.copy.primary || !MayLackArchivedCommits(database);
  };
  if (!Certain() || Deposed() || !std::ranges::all_of(others_, has_no_more) ||
      !std::ranges::all_of(view_.databases, archive_has_no_more) ||
      !std::ranges::all_of(view_.databases, belongs_here) || !std::ranges::all_of(tenures_, is_calm))
    return std::nullopt;
  return NextRecord(
      [&](const DatabaseView& database, const Member& member) {
        return IsFlagged(database, member) && !forgotten_.contains(member.name);
      },
      true);
}

bool Core::Won() const {
  const LeaderRecord* const record = arbiter_.record();
  if (record == nullptr || record->leader != options_.name || record->address != options_.address ||
      record->seats.size() != view_.databases.size())
    return false;
  return std::ranges::all_of(view_.databases, [&, epoch = record->epoch()](const DatabaseView& database) {
    const Seat* const seat = record->Find(database.id());
    return seat != nullptr && seat->leader_incarnation == database.copy.incarnation && seat->epoch == epoch &&
           epoch > database.copy.epoch;
  });
}

void Core::SucceedByElection(Decision& decision) {
  const LeaderRecord* const record = arbiter_.record();
  if (won_ || opening_ != 0) {
    if (pledge_.version == 0) SetPledge({arbiter_.version() + 1, pledge_.epoch});
    const bool handed_over = won_ && named_ && record->epoch() == epoch_ + 1;
    const bool resumed = resumes_ && !Forced();  // A primary has promised nothing.
    const bool decided = Certain() || Forced();
    const bool has_all = opening_ != 0 || Broken(Sabotage::kNoLastTaking) || HasTakenArchive();
    if (opening_ == 0 && pledge_in_force_ && decided && has_all &&
        (handed_over || resumed || now_ >= promised_until_))
      BeginOpening(record->epoch(), handed_over ? kBySwitchover
                                    : resumed   ? kByResumption
                                    : Forced()  ? kByForce
                                                : kByElection);
    // In doubt, it must not keep from following a leader of whom the record may have lost track.
    if (opening_ == 0 && !decided && std::ranges::any_of(later_, &Later::epoch)) SetPledge({});
    decision.WakeWithin(kHurry);
    if (working_ && decided && taking_.problem.empty()) arbiter_.KeepLease(now_, decision);
    return;
  }

  const std::optional<LeaderRecord> next = Candidacy(decision);
  if (!next) {
    // Whatever swap it had made can no longer succeed.
    // A record that is behind the other nodes has been restored, so that swap is gone too.
    if (arbiter_.state() && arbiter_.proposed() == nullptr &&
        (record == nullptr || record->version >= pledge_.version ||
         std::ranges::any_of(later_, [&](const Later& later) { return later.epoch > record->epoch(); })))
      SetPledge({0, pledge_.epoch});
    return;
  }
  SetPledge({arbiter_.version() + 1, pledge_.epoch});
  if (!pledge_in_force_) return;
  const bool handed_over = named_ && next->epoch() == epoch_ + 1;
  arbiter_.Propose(now_, *next, record != nullptr && !handed_over && record->leader != options_.name,
                   decision);
}

LeaderRecord Core::NextRecord(const std::function<bool(const DatabaseView&, const Member&)>& stays_in_sync,
                              bool has_whole_logs) const {
  const LeaderRecord* const record = arbiter_.record();
  std::uint32_t epoch = std::max(epoch_, record != nullptr ? record->epoch() : 0);
  for (const Later& later : later_) epoch = std::max(epoch, later.epoch);
  LeaderRecord next{.leader = options_.name, .address = options_.address};
  for (const DatabaseView& database : view_.databases) {
    const Seat* const seat = record != nullptr ? record->Find(database.id()) : nullptr;
    // Then this node is named before it has every commit, and the last leader may have been too.
    const Lsa archived =
        seat != nullptr && !has_whole_logs && DependsOnArchive(database) ? seat->archived : Lsa();
    Members in_sync = seat != nullptr && archived == Lsa() ? NamedIn(*record, *seat) : Members();
    std::erase_if(in_sync, [&](const Member& member) {
      return member.name == options_.name || !stays_in_sync(database, member);
    });
    next.seats.push_back({database.id(), epoch + 1, database.copy.incarnation, std::move(in_sync), archived});
  }
  return next;
}

bool Core::Eligible() const {
  const LeaderRecord& record = *arbiter_.record();
  if (Broken(Sabotage::kNoInSyncRule)) return true;
  return record.seats.size() == view_.databases.size() &&
         std::ranges::all_of(view_.databases, [&](const DatabaseView& database) {
           const Seat* const seat = record.Find(database.id());
           if (DependsOnArchive(database)) return true;
           // A clone of a standby has its name, but not its address.
           return seat != nullptr && std::ranges::any_of(NamedIn(record, *seat), [&](const Member& member) {
                    return SameNode(member, SelfIn(database)) &&
                           (member.address == options_.address || Broken(Sabotage::kCopiesTakePart));
                  });
         });
}

std::optional<LeaderRecord> Core::Candidacy(Decision& decision) {
  const auto nobody = [](const DatabaseView&, const Member&) { return false; };
  const std::optional<BootTime> since = std::exchange(vacant_since_, std::nullopt);
  const std::optional<ArbiterState>& state = arbiter_.state();
  if (!state || !working_ || pledge_.epoch != 0 || view_.arbiter_is_full || !(Forced() || TakesPart()))
    return std::nullopt;
  const LeaderRecord* const record = arbiter_.record();
  if (record == nullptr) {
    if (!arbiter_.lost_since() || now_ < promised_until_) return std::nullopt;
    // A leader's lease went with the record, and it counts on that for as long as it would have lasted.
    const bool may = Forced()
                         ? now_ >= *arbiter_.lost_since() + arbiter_.longest_ttl() && HasTakenArchive()
                         : (resumes_ || (MakeReport().candidate && !state->paused)) && MayRebuild(decision);
    return may ? std::optional(NextRecord(nobody)) : std::nullopt;
  }
  // It has heard of something later than it has read.
  const auto is_behind = [&](const DatabaseView& database) {
    const Seat* const seat = record->Find(database.id());
    return seat != nullptr && seat->epoch < database.copy.epoch;
  };
  if (record->version < arbiter_.version() || std::ranges::any_of(view_.databases, is_behind))
    return std::nullopt;
  const auto stepped_down = [&](const DatabaseView& database) {
    const Seat* const seat = record->Find(database.id());
    return seat != nullptr && seat->epoch == database.copy.epoch;
  };
  if (named_ && Certain() && record->seats.size() == view_.databases.size() &&
      std::ranges::all_of(view_.databases, stepped_down))
    return NextRecord(IsFlagged, true);
  if (resumes_ && !Forced()) return ResumptionRecord(decision);
  if (state->leader_lease != 0 || now_ < promised_until_) return std::nullopt;
  // A node that cannot read the archive must not win, and keep out one that can.
  if (Forced()) return HasTakenArchive() ? std::optional(NextRecord(nobody)) : std::nullopt;

  vacant_since_ = since;
  if (FindObstacle() != Obstacle::kNone) return std::nullopt;
  vacant_since_ = since.value_or(now_);
  if (!HasTakenArchive()) return std::nullopt;
  // Any of them would be safe, so one that outranks this node and yet does not stand is passed over.
  const bool patient = now_ < *vacant_since_ + 2 * options_.ttl;
  const PeerReport self = MakeReport();
  bool waits = false;
  for (const Member& member : others_) {
    contacts_.Poll(now_, member.address, kHurry, decision);
    if (member.name == record->leader) continue;
    const bool named = Includes(record->seats.front().in_sync, member);
    waits = waits || (named && contacts_.At(member.address)->settled < *vacant_since_);
    const PeerReport* const answer = contacts_.AnswerOf(member, *vacant_since_);
    if (answer == nullptr || answer->group_id != options_.group_id) continue;
    if (patient && answer->candidate && Outranks(*answer, self)) return std::nullopt;
    // What another has beyond this node's logs was never acknowledged, but need not be undone.
    fetching_ = fetching_ || (now_ < *vacant_since_ + options_.ttl / 2 && IsFurther(*answer));
  }
  if ((waits && patient) || fetching_) return std::nullopt;
  return NextRecord([&](const DatabaseView& database, const Member& member) {
    const PeerReport* const answer = contacts_.AnswerOf(member, *vacant_since_);
    const Copy* const copy = answer != nullptr ? answer->Find(database.id()) : nullptr;
    return copy != nullptr && !copy->primary && copy->incarnation == member.incarnation;
  });
}

// Once a primary has gone on without the arbiter, the record there says nothing of who is in sync.
bool Core::TakesPart() const {
  return (view_.whole || (resumes_ && view_.complete && view_.lost.empty())) && original_known_ &&
         std::ranges::all_of(view_.databases, [&](const DatabaseView& database) {
           return !database.stuck && (database.membership().elects || database.copy.primary || named_);
         });
}

// Without the record, only the furthest of ALL members is sure to have every acknowledged commit. They must
// have answered since it was lost, or one might have won an epoch in between.
bool Core::MayRebuild(Decision& decision) {
  const BootTime since = *arbiter_.lost_since();
  PollMembers(std::clamp<Duration>((now_ - since) / 4, 5ms, Round()), decision);
  const PeerReport self = MakeReport();
  bool further = false;
  for (const Member& member : others_) {
    const PeerReport* const answer = contacts_.AnswerOf(member, since);
    if (answer == nullptr || IsFedByAnother(*answer)) return false;
    if (answer->group_id != options_.group_id) continue;
    if (answer->standing || !Outranks(self, *answer)) return false;
    further = further || IsFurther(*answer);
  }
  fetching_ = further && !leads_;
  return std::ranges::all_of(view_.databases,
                             [&](const DatabaseView& database) { return AllKnowOfMove(database, since); });
}

}  // namespace redoubt
