// The databases of which this node is the primary: their members, their record, and what they may claim.
#include <fmt/format.h>

#include "shared/decision/core.h"

namespace redoubt {
namespace {

constexpr Duration kJoinStep = 2ms, kAbsentPoll = 500ms, kPresentPoll = 30s;

bool IsConnected(const DatabaseView& database, const Member& member) {
  return std::ranges::any_of(database.followers, [&](const FollowerProgress& follower) {
    return follower.connected && follower.node.name == member.name;
  });
}

Members Flagged(Members members) {
  std::erase_if(members, [](const Member& member) { return !member.in_sync; });
  return members;
}

bool SameMembers(const Members& one, const Members& other) {
  return std::ranges::is_permutation(one, other, [](const Member& left, const Member& right) {
    return SameNode(left, right) && left.address == right.address;
  });
}

}  // namespace

void Core::Lead(Decision& decision) {
  for (std::size_t i = 0; i < view_.databases.size(); ++i) {
    const DatabaseView& database = view_.databases[i];
    Tenure* const tenure = TenureOf(database);
    if (tenure == nullptr) continue;
    tenure->alarm.clear();
    for (const auto& [address, contact] : contacts_.all()) {
      if (tenure->alarm.empty()) tenure->alarm = AlarmAbout(contact, database);
    }
    if (options_.elects && database.archive_strays && tenure->alarm.empty()) {
      tenure->alarm = "the archive has commits that this primary lacks, so it takes no writes" +
                      OfferToForce("this node's data is right");
    }
    if (database.working && !database.resuming)
      KeepMembership(database, *tenure, decision.databases[i].orders);
    // Nothing tells when a follower falls silent, or has caught up.
    if (!database.followers.empty()) decision.WakeWithin(1s);
    const bool approaching = std::ranges::any_of(database.followers, [&](const FollowerProgress& follower) {
      return follower.connected && follower.seeded && !follower.leaving && database.membership().sync &&
             !Includes(tenure->tracker.InSync(), follower.node);
    });
    if (approaching) decision.WakeWithin(tenure->tracker.Joining() ? kJoinStep : 10 * kJoinStep);
    if (tenure->archive.Joining()) decision.WakeWithin(kJoinStep);
  }
  std::erase_if(forgotten_, [&](const std::string& name) {
    return !(leads_ || resumes_) || !std::ranges::contains(others_, name, &Member::name);
  });
  if (std::ranges::none_of(view_.databases, [](const DatabaseView& each) { return each.copy.primary; }))
    return;
  PollStandbys(decision);
  options_.elects ? KeepRecord(decision) : Confirm();
}

// A change to the members that another core ordered may still be on its way to the log, hence `obeyed`.
Core::Tenure* Core::TenureOf(const DatabaseView& database) {
  if (const auto found = tenures_.find(database.id()); found != tenures_.end()) return &found->second;
  if (!database.copy.primary || !database.copy.has_log() || !database.obeyed) return nullptr;
  Tenure tenure{database.copy.epoch_id, now_,
                InSyncTracker(options_.elects ? std::optional(options_.ttl) : std::nullopt)};
  const Membership& logged = database.membership();
  bool keeps_flags = false;
  for (const Member& member : logged.members) {
    IsSelf(member, database) ? void(keeps_flags = member.in_sync) : tenure.standbys.push_back(member);
  }
  // With an arbiter the log's flags cover all that the record names, once this node has kept them in this
  // epoch. Without one they are the record.
  const bool flags_hold = logged.elects == options_.elects && keeps_flags && database.pledge.version == 0;
  tenure.tracker.Reset(now_, flags_hold        ? Flagged(tenure.standbys)
                             : options_.elects ? tenure.standbys
                                               : Members());
  // An earlier run may have opened the epoch, and not logged its members.
  const bool unlogged = database.pledge.version != 0 && database.copy.epoch != last_opening_;
  tenure.archive.Reset(now_, database,
                       options_.elects && (logged.archived || (unlogged && database.wishes.archives)));
  tenure.confirmed = tenure.has_led = !options_.elects && database.confirmed_epoch == tenure.epoch_id;
  // Whatever decided on this epoch had heard from all who could object.
  if (!options_.elects && opening_cause_ != kByEarlierRun && database.copy.epoch == last_opening_)
    tenure.confirmed = true;
  return &tenures_.emplace(database.id(), std::move(tenure)).first->second;
}

const Core::Tenure* Core::FindTenure(const DatabaseView& database) const {
  const auto found = tenures_.find(database.id());
  return found == tenures_.end() ? nullptr : &found->second;
}

Membership Core::MembersAndSettings(const DatabaseView& database, const Tenure& tenure) const {
  const Membership& logged = database.membership();
  Membership wanted = logged;
  wanted.sync = RunsSync(database.wishes, options_.elects, logged);
  wanted.elects = options_.elects || MissesArbiter(database.wishes, options_.elects, logged);
  wanted.by_bucket = options_.elects ? options_.by_bucket : wanted.elects && logged.by_bucket;
  if (database.wishes.min_in_sync) wanted.min_in_sync = database.wishes.min_in_sync;
  if (database.regroup) wanted.group = *database.regroup;

  for (const FollowerProgress& follower : database.followers) {
    // One that is still being seeded is of no use, but a member has lost its earlier log all the same.
    const bool joins = follower.seeded && follower.connected && wanted.members.size() < kMembersMax;
    if (joins || wanted.Find(follower.node.name) != nullptr) wanted.Set(follower.node);
  }
  std::erase_if(wanted.members, [&](const Member& member) { return forgotten_.contains(member.name); });
  // Until then its entry says where to look for an original, of which this node may be a copy.
  const bool has_entry = std::ranges::any_of(
      wanted.members, [&](const Member& member) { return member.incarnation == database.copy.incarnation; });
  if (tenure.confirmed || !has_entry) {
    std::erase_if(wanted.members, [&](const Member& member) {
      return IsSelf(member, database) && member.name != options_.name;
    });
    wanted.Set(SelfIn(database));
  }
  return wanted;
}

void Core::KeepMembership(const DatabaseView& database, Tenure& tenure, Orders& orders) {
  const Membership& logged = database.membership();
  Membership wanted = MembersAndSettings(database, tenure);
  tenure.standbys = wanted.members;
  std::erase_if(tenure.standbys, [&](const Member& member) { return IsSelf(member, database); });

  Members recorded = Flagged(logged.members);
  std::erase_if(recorded, [&](const Member& member) { return IsSelf(member, database); });
  InSyncTracker& tracker = tenure.tracker;
  const bool in_log = !wanted.elects;
  const bool may_join =
      in_log ? wanted.sync : tenure.confirmed && arbiter_.reachable() && RecordNamesThisNode();
  tracker.Update(now_, tenure.standbys, database.followers, database.copy.end.lsa, may_join);
  if (Broken(Sabotage::kNoFencing) && !may_join) tracker.AbandonLost(now_);

  if (options_.elects) TrackArchive(database, tenure, may_join);
  wanted.archived = options_.elects ? tenure.archive.MayBeNamed() : !in_log && logged.archived;

  Members flagged = tracker.MayBeNamed();
  if (in_log) {
    flagged = wanted.sync ? tracker.Wanted(now_, tracker.InSync()) : Members();
    tracker.Proposed(flagged);
    if (database.obeyed && !logged.elects && SameMembers(recorded, flagged)) tracker.Recorded(now_, recorded);
  }
  if (!in_log && !options_.elects) flagged = recorded;  // They are left to a run that has the arbiter.
  for (Member& member : wanted.members)
    member.in_sync = IsSelf(member, database) ? wanted.sync : Includes(flagged, member);
  if (wanted != logged) orders.membership = std::move(wanted);
}

void Core::PollStandbys(Decision& decision) {
  for (const DatabaseView& database : view_.databases) {
    if (!database.copy.primary) continue;
    const Tenure* const tenure = FindTenure(database);
    if (tenure == nullptr) {
      PollMembers(kAbsentPoll, decision);
      continue;
    }
    const Duration hurried = std::clamp<Duration>((now_ - tenure->since) / 4, 5ms, kAbsentPoll);
    // Its members may have moved, and whoever it was told to follow may have replaced it.
    for (const std::string& address : view_.contacts) {
      if (!tenure->confirmed) contacts_.Poll(now_, address, hurried, decision);
    }
    for (const Member& member : tenure->standbys) {
      const Contacts::Contact* const contact = contacts_.At(member.address);
      const bool served = IsConnected(database, member) && contact != nullptr && contact->answer && leads_;
      Duration every = options_.elects ? Round() : served ? kPresentPoll : kAbsentPoll;
      if (!tenure->confirmed || !served) every = std::min(every, hurried);
      // One that is about to join must have answered lately.
      if (options_.elects && served && !Includes(tenure->tracker.InSync(), member)) every = kHurry;
      contacts_.Poll(now_, member.address, every, decision);
    }
  }
}

void Core::Confirm() {
  if (!leads_ || resuming_ || tenures_.size() != view_.databases.size()) return;
  const bool all_vouch = std::ranges::all_of(view_.databases, [&](const DatabaseView& database) {
    const Tenure& tenure = *FindTenure(database);
    return tenure.confirmed || (AllVouch(database, started_) && !SomeMemberIsFedByAnother(started_));
  });
  if (!all_vouch) return;
  for (auto& [id, tenure] : tenures_) tenure.confirmed = true;
}

bool Core::RecordNamesThisNode() const {
  const LeaderRecord* const record = arbiter_.record();
  if (record == nullptr || record->leader != options_.name) return false;
  return std::ranges::all_of(view_.databases, [&](const DatabaseView& database) {
    const Seat* const seat = record->Find(database.id());
    return seat == nullptr ||
           (seat->epoch == database.copy.epoch && seat->leader_incarnation == database.copy.incarnation);
  });
}

void Core::KeepRecord(Decision& decision) {
  if (!CanLead() || opening_ != 0 || Forced() || Deposed()) return;
  const LeaderRecord* const record = arbiter_.record();
  const bool rebuilds = record == nullptr && arbiter_.lost_since() && MayRebuild(decision);
  if (!rebuilds && !RecordNamesThisNode()) return;

  LeaderRecord wanted{.leader = options_.name, .address = options_.address};
  // A member that knows of a later version shows that the arbiter may have been restored, which the next read
  // tells.
  bool ready = rebuilds || (Certain() && record->version >= arbiter_.version()),
       differs = rebuilds || !arbiter_.holds_key() || record->address != options_.address;
  for (const DatabaseView& database : view_.databases) {
    const Tenure* const tenure = FindTenure(database);
    // The record goes as far as the log's flags, and those only as far as this node's word on them.
    if (tenure == nullptr || !database.membership().elects || AwaitsArchiveCheck(database, *tenure)) {
      ready = false;
      continue;
    }
    const Seat* const seat = rebuilds ? nullptr : record->Find(database.id());
    // A database that comes from another group may have been elected there, until all its members know.
    if (seat == nullptr && !rebuilds && !AllKnowOfMove(database, tenure->since)) continue;
    Members in_sync = seat != nullptr ? tenure->tracker.Wanted(now_, seat->in_sync) : Members();
    std::erase_if(in_sync, [&](const Member& member) {
      const Member* const logged = database.membership().Find(member.name);
      return logged == nullptr || !logged->in_sync || !SameNode(*logged, member) ||
             !(database.obeyed || Includes(seat->in_sync, member));
    });
    differs = differs || seat == nullptr || !tenure->confirmed || tenure->tracker.Unsettled() ||
              !SameMembers(in_sync, seat->in_sync) || !SameMembers(in_sync, tenure->tracker.InSync());
    const Lsa archived_from = ArchiveInSeat(database, *tenure, seat, differs);
    wanted.seats.push_back(
        {database.id(), database.copy.epoch, database.copy.incarnation, std::move(in_sync), archived_from});
  }
  differs = differs || wanted.seats.size() != record->seats.size();
  // Only a swap ends a doubt for good, and for the standbys too. In etcd, a lease that has run out causes
  // one.
  differs = differs || (options_.by_bucket && now_ >= certain_until_);
  // A member that stood and lost follows again only once the record has changed.
  differs = differs || std::ranges::any_of(others_, [&](const Member& member) {
              const PeerReport* const answer = contacts_.AnswerOf(member, swapped_at_);
              return answer != nullptr && answer->standing && answer->group_id == options_.group_id;
            });
  if (ready && differs && !wanted.seats.empty() && !view_.arbiter_is_full) {
    arbiter_.Propose(now_, std::move(wanted), false, decision);
  } else if (arbiter_.holds_key()) {
    arbiter_.KeepLease(now_, decision);
  }
  const auto is_confirmed = [](const auto& entry) { return entry.second.confirmed; };
  if (std::ranges::any_of(tenures_, is_confirmed)) SetPledge({});
}

bool Core::CanLead() const {
  return leads_ && working_ && !resuming_ && view_.whole && view_.lost.empty() && original_.empty() &&
         std::ranges::all_of(tenures_, [](const auto& entry) { return entry.second.alarm.empty(); });
}

bool Core::Deposed() const {
  return std::ranges::any_of(later_, &Later::epoch) ||
         (arbiter_.record() != nullptr && !RecordNamesThisNode());
}

BootTime Core::LeadUntil(const DatabaseView& database, const Tenure& tenure) const {
  const BootTime furthest = now_ + SafePartOf(options_.ttl);
  if (options_.elects && Broken(Sabotage::kNoFencing) && tenure.confirmed) return furthest;
  if (!leads_ || resuming_ || opening_ != 0 || !tenure.alarm.empty() || !original_.empty() ||
      !database.working || !view_.lost.empty() ||
      MissesArbiter(database.wishes, options_.elects, database.membership()))
    return {};
  if (!options_.elects) return tenure.confirmed ? BootTime::max() : BootTime();
  // With no word from the arbiter and no standby to vouch for it, it may be a stranger to the cluster.
  const bool unrelated = arbiter_.state() && arbiter_.state()->unrelated;
  // It asks the arbiter first, since a standby may promise before it has heard of a forced promotion.
  if (!tenure.confirmed &&
      (!arbiter_.has_tried() || tenure.tracker.InSync().empty() || unrelated ||
       AwaitsArchiveCheck(database, tenure) || !original_known_ || SomeMemberIsFedByAnother(tenure.since)))
    return {};
  // A read renews a bucket's lease however old that is, and may be of a record that was restored.
  const bool leased = tenure.confirmed && arbiter_.holds_key() && (!options_.by_bucket || Certain());
  return std::min(furthest,
                  std::max(leased ? arbiter_.renewed() + SafePartOf(options_.ttl) : BootTime(),
                           std::min(tenure.tracker.PromisedUntil(), tenure.archive.PromisedUntil())));
}

unsigned Core::MinInSync(const DatabaseView& database) const {
  const std::optional<unsigned>& logged = database.membership().min_in_sync;
  if (Broken(Sabotage::kLocalMinInSync)) return database.wishes.min_in_sync.value_or(logged ? 0 : 1);
  return database.wishes.min_in_sync.value_or(logged.value_or(Broken(Sabotage::kAloneByDefault) ? 0 : 1));
}

Claim::Gate Core::GateFor(const DatabaseView& database, const Tenure& tenure) const {
  using enum Claim::Gate;
  const Claim& claim = tenure.claim;
  if (claim.contested || !view_.lost.empty()) return kRefuse;
  if (now_ >= claim.until && (options_.elects || database.membership().elects)) {
    const bool unrelated = arbiter_.state() && arbiter_.state()->unrelated;
    const bool settling =
        options_.elects && !tenure.has_led && !unrelated && now_ < tenure.since + options_.ttl;
    return settling || handing_.final ? kPause : kRefuse;
  }
  if (claim.copies() < MinInSync(database)) {
    if (tenure.archive.needed() && !database.archive_fails) return kPause;
    const auto may_join = [](const FollowerProgress& each) {
      return each.connected && each.seeded && !each.leaving;
    };
    return std::cmp_less(std::ranges::count_if(database.followers, may_join), MinInSync(database)) ? kRefuse
                                                                                                   : kPause;
  }
  if (claim.archived && database.archive_fails) return kPause;
  const auto is_there = [&](const Member& member) { return IsConnected(database, member); };
  return now_ < claim.until && std::ranges::all_of(tenure.tracker.WaitedFor(), is_there) ? kAllow : kPause;
}

void Core::MakeClaims(Decision& decision) {
  const bool deposed = !tenures_.empty() && Deposed() && !(options_.elects && Broken(Sabotage::kNoFencing));
  bool serving = leads_, lapsed = false;
  for (std::size_t i = 0; i < view_.databases.size(); ++i) {
    const DatabaseView& database = view_.databases[i];
    const auto found = tenures_.find(database.id());
    serving = serving && found != tenures_.end();
    if (found == tenures_.end()) continue;
    Tenure& tenure = found->second;
    const LeaderRecord* const proposed = arbiter_.proposed();
    const Seat* const seat = proposed != nullptr ? proposed->Find(database.id()) : nullptr;
    if (seat != nullptr) {
      tenure.tracker.Proposed(seat->in_sync);
      tenure.archive.Proposed(seat->archived != Lsa());
    }
    const Lsa archived =
        Broken(Sabotage::kNoReadAfterUpload) ? database.archived : tenure.archive.confirmed();

    Claim& claim = tenure.claim;
    claim = {.epoch_id = tenure.epoch_id,
             .until = deposed ? BootTime() : LeadUntil(database, tenure),
             .in_sync = tenure.tracker.InSync(),
             .archived = tenure.archive.WaitedFor() ? std::optional(archived) : std::nullopt,
             .archive_in_sync = tenure.archive.InSync(),
             .needs_archive = tenure.archive.needed() || tenure.archive.WaitedFor(),
             .survey_since = survey_since_,
             .has_asked_around = tenure.confirmed || HaveAllBeenCalled(tenure.standbys),
             .contested = (deposed && opening_ == 0) || !tenure.alarm.empty() || !original_.empty()};
    const bool valid = now_ < claim.until;
    // Until it has led, it is not known whether the commits that an earlier run left waiting are still this
    // node's to acknowledge.
    tenure.has_led = tenure.has_led || valid;
    if (tenure.has_led && !claim.contested && claim.copies() >= MinInSync(database))
      claim.wait_for = tenure.tracker.WaitedFor();
    claim.gate = GateFor(database, tenure);
    decision.databases[i].claim = claim;

    if (valid && database.fenced) decision.databases[i].orders.move = Orders::Move::kUnfence;
    if (valid && options_.elects) decision.WakeWithin(claim.until - now_);
    serving = serving && valid && !tenure.tracker.AnyLost(now_);
    lapsed = lapsed || (options_.elects && tenure.has_led && !valid && database.working && !handing_.final);
    // Nobody else can change the record while it leads.
    if (valid && now_ < certain_until_) certain_until_ = now_ + CertaintyFor(options_.ttl);
  }
  serving_ = serving;
  if (lapsed == lapsed_ || (!lapsed && !serving && leads_)) return;
  lapsed_ = lapsed;
  if (lapsed)
    decision.notes.push_back({"lease", "this node has lost its lease, and takes no more guarded writes"});
  if (serving) decision.notes.push_back({"lease", "this node leads again"});
}

bool Core::HaveAllBeenCalled(const Members& members) const {
  const auto was_called = [&](const std::string& address) {
    const Contacts::Contact* const contact = contacts_.At(address);
    return contact != nullptr && contact->settled >= started_;
  };
  return std::ranges::all_of(members, was_called, &Member::address) &&
         std::ranges::all_of(view_.contacts, was_called);
}

bool Core::Writable() const {
  return std::ranges::all_of(view_.databases, [&](const DatabaseView& database) {
    const Tenure* const tenure = FindTenure(database);
    return tenure != nullptr && now_ < tenure->claim.until && database.working && !database.fenced;
  });
}

bool Core::Settled() const {
  const bool promoting = promotion_ && promotion_->stage != Promotion::Stage::kConcluding;
  if (!leads_ || !working_ || resuming_ || opening_ != 0 || promoting || !handing_.successor.empty() ||
      Deposed())
    return false;
  return std::ranges::all_of(view_.databases, [&](const DatabaseView& database) {
    const Tenure* const tenure = FindTenure(database);
    if (tenure == nullptr || tenure->claim.contested) return false;
    if (!options_.elects) return now_ < tenure->claim.until;
    // A new database first gives its name to the arbiter, by a record of its own.
    return Certain() && (tenure->confirmed || view_.grouping.id != 0);
  });
}

bool Core::MayMove() const {
  // The pause belongs to this group's record, and would be left behind.
  if (arbiter_.state() && arbiter_.state()->paused) return false;
  return !options_.elects || std::ranges::all_of(view_.databases, [&](const DatabaseView& database) {
    const Tenure* const tenure = FindTenure(database);
    return tenure != nullptr && std::ranges::all_of(tenure->standbys, [&](const Member& member) {
             return IsConnected(database, member) &&
                    contacts_.AnswerOf(member, now_ - options_.ttl) != nullptr;
           });
  });
}

}  // namespace redoubt
