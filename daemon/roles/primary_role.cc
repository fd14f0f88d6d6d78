#include "daemon/roles/primary_role.h"

#include <fmt/format.h>

#include <algorithm>

#include "daemon/database/first_start.h"
#include "daemon/recovery/primary_recovery.h"
#include "daemon/roles/epoch.h"
#include "redoubt/v1/admin.pb.h"
#include "redoubt/v1/replication.pb.h"
#include "shared/base/crash_point.h"
#include "shared/base/logging.h"
#include "shared/base/poll.h"
#include "shared/sqlite/wal_publisher.h"

namespace redoubt {
namespace {

constexpr Duration kTransactionPatience = 30s, kShippingPatience = 3s;

bool ChooseSync(const Site& site) {
  return site.options.sync || !site.MissingElection().empty() ||
         (site.Self().lineage().membership.sync && !site.options.no_sync);
}

}  // namespace

PrimaryRole::PrimaryRole(Site& site)
    : site_(site),
      log_(site.store.RequireLog()),
      sync_(ChooseSync(site)),
      claim_(site, log_, sync_),
      roster_({site.node.name, site.node.address, site.store.control().incarnation}, sync_,
              site.elects() || !site.MissingElection().empty()),
      review_(site),
      capture_(*site.database, log_, std::make_unique<CommitLogger>(*log_, site.node.name, site.node.address),
               site.trust, site.FailureHandler()) {
  capture_.Start(RecoverPrimary(site, capture_));
  const bool fenced = capture_.IsFenced();
  if (!fenced) capture_.Observe(claim_.acknowledger());
  claim_.Update([&](Terms& terms) { terms.fenced = fenced; });
  capture_.Write([](CommitLogger& logger) { logger.LogHeartbeat(Beat::kAlive); });
  upkeep_.emplace(
      site, capture_, log_, [this] { return log_->flushed().commit; }, nullptr,
      [this] {
        if (writable()) capture_.Write([](CommitLogger& logger) { logger.SealSegment(); });
      });
}

PrimaryRole::~PrimaryRole() {
  upkeep_.reset();
  if (WalTail* const tail = capture_.Halt()) site_.checksums = tail->TakeChecksums();
}

Sequel PrimaryRole::Tend(const Intent& intent, Duration& again) {
  if (last_commit_) return BecomeStandby();
  capture_.CheckFiles();
  if (intent.open_epoch > log_->flushed().lineage->current().number) {
    claim_.Update([](Terms& terms) { terms.until = {}; });
    OpenEpoch(site_, intent.open_epoch, intent, [&](const auto& write) { capture_.Write(write); });
  }

  const bool greeted_all = Greet(intent);
  const LogState state = log_->flushed();
  const Verdict verdict = review_.Review(state);
  if (verdict.newer) return Yield(*verdict.newer);
  const Members& members = state.lineage->membership.members;
  const bool alone =
      std::ranges::all_of(members, [&](const Member& member) { return member.name == site_.node.name; });
  if (alone || (greeted_all && verdict.confirmed)) site_.confirmed = true;
  if (greeted_all && verdict.alarm.empty()) DropFormerName(members);
  greeted_all_ = greeted_all_ || greeted_all;
  claim_.Update([&](Terms& terms) { terms.alarm = verdict.alarm; });
  KeepRoster();

  const Terms terms = claim_.terms();
  if (terms.valid() && terms.fenced) Unfence();
  site_.fresh_until = Now() + kFreshFor;
  site_.clock_offset = Duration();
  const std::string reader = site_.journal.NoteLongReader(long_reader_.Look(*site_.database));
  std::string concern = site_.MissingElection();
  if (concern.empty()) concern = SecondNameProblem(site_.database->file());
  concern_.Exchange(concern.empty() ? reader : concern);
  WatchProgress();
  if (!terms.valid()) again = 100ms;
  if (roster_.AnyJoining()) again = 2ms;
  return std::nullopt;
}

bool PrimaryRole::Greet(const Intent& intent) {
  std::vector<std::string> absent = MemberAddresses(*log_->flushed().lineage, site_.node.address), present;
  if (!intent.leader_address.empty() && !claim_.terms().valid()) absent.push_back(intent.leader_address);
  for (const Follower& follower : site_.followers.List()) {
    if (!follower.connected() || follower.address.empty()) continue;
    std::erase(absent, follower.address);
    const Sighting sighting = site_.peers.At(follower.address);
    (sighting.error || !site_.confirmed ? absent : present).push_back(follower.address);
  }
  // What a peer said before this role began confirms nothing.
  const Duration every = std::min<Duration>(site_.confirmed ? 500ms : 100ms, Now() - started_);
  site_.peers.Ask(absent, every);
  site_.peers.Ask(present, 30s);
  return std::ranges::all_of(absent, [&](const std::string& address) {
    const Sighting sighting = site_.peers.At(address);
    return sighting.HeardSince(started_) || (sighting.error && sighting.asked >= started_);
  });
}

// If nothing answers for it, that member was this node before its host's name or its port changed.
void PrimaryRole::DropFormerName(const Members& members) {
  const std::uint64_t incarnation = site_.store.control().incarnation;
  for (const Member& member : members) {
    if (member.incarnation != incarnation || member.name == site_.node.name) continue;
    RemoveMember(member.name);
    site_.wake();
  }
}

void PrimaryRole::KeepRoster() {
  const LogState state = log_->flushed();
  const Membership wanted = roster_.Review(state.lineage->membership, site_.followers.List(), state.end.lsa);
  if (wanted != state.lineage->membership) {
    capture_.Write([&](CommitLogger& logger) { logger.LogMembership(wanted); });
  }
  if (wanted.elects) return;
  claim_.Update([&](Terms& terms) {
    terms.until = site_.confirmed ? BootTime::max() : BootTime();
    terms.awaited = roster_.Awaited(wanted);
    terms.in_sync = roster_.InSync(wanted);
  });
}

void PrimaryRole::Lead(std::uint32_t epoch, BootTime until, const Members& wait_for, const Members& in_sync) {
  bool news = false;
  claim_.Update([&](Terms& terms) {
    if (epoch != site_.Self().lineage().current().number) return;
    const bool was_valid = terms.valid();
    terms.until = until;
    terms.awaited = wait_for;
    terms.in_sync = in_sync;
    news = terms.valid() != was_valid;
  });
  if (news) site_.wake();
}

void PrimaryRole::Unfence() {
  WalPublisher(*site_.database, kTransactionPatience).SetFence(false);
  CrashPoint("unfenced");
  capture_.CatchUp();  // Or lifting the fence would count as a commit without the guard.
  capture_.Observe(claim_.acknowledger());
  claim_.Update([](Terms& terms) { terms.fenced = false; });
}

void PrimaryRole::Fence(const Callback& check_still_wanted) {
  claim_.Update([](Terms& terms) { terms.stepping_down = true; });
  DatabaseFile& database = *site_.database;
  for (const Instant deadline = Now() + kTransactionPatience;;) {
    std::optional<WalPublisher> publisher;
    try {
      publisher.emplace(database, 100ms);
    } catch (const Error&) {
      site_.cancellation()->ThrowIfCancelled();
      check_still_wanted();
      if (Now() < deadline) continue;
      throw Error(Fault::kRefused,
                  fmt::format("process {} has kept a write transaction open on {} for {}",
                              database.index().Holder(WalLock::kWrite).value_or(0), database.path().native(),
                              FormatDuration(kTransactionPatience)),
                  "let it finish, or end it");
    }
    claim_.Update([](Terms& terms) { terms.fenced = true; });
    capture_.SetFence(*publisher, true);
    return CrashPoint("fenced");
  }
}

Lsa PrimaryRole::StepDown(const v1::StepDownRequest& request, const Call& call) {
  const std::string& own_name = site_.node.name;
  const std::string& successor = request.successor();
  const auto lineage = log_->flushed().lineage;
  if (last_commit_ || request.epoch_id() != lineage->current().id) {
    throw Error(Fault::kRefused, fmt::format("{} has just handed over to another node", own_name),
                "see `redoubt status`");
  }
  if (const std::string alarm = claim_.terms().alarm; !alarm.empty()) throw Error(Fault::kRefused, alarm);
  if (const std::string missing = site_.MissingElection(); !missing.empty())
    throw Error(Fault::kRefused, fmt::format("{} says: {}", own_name, missing));
  if (request.only_check()) {
    const std::vector<Sighting> answers = site_.peers.AskAndWait({request.address()});
    if (!answers.empty() && answers.front().peer->name == successor) return {};
    throw Error(Fault::kRefused,
                fmt::format("{} cannot reach {} at {}, so it could not follow it", own_name, successor,
                            request.address()),
                "correct that node's --advertise, or open its port");
  }
  KeepRoster();
  if (log_->flushed().lineage->membership.Find(successor) == nullptr) {
    throw Error(Fault::kRefused, fmt::format("{} is not a standby of {}", successor, own_name));
  }

  site_.Apply(RoleEvent::kStepDownAsked);
  try {
    Fence([&] {
      if (call.Ended()) throw Error(Fault::kCancelled, "the promotion was called off");
    });
  } catch (const Error&) {
    site_.Apply(RoleEvent::kAbandoned);
    claim_.Update([](Terms& terms) { terms.stepping_down = false; });
    throw;
  }
  upkeep_->Quiet();
  capture_.WriteLast([&](CommitLogger& logger) {
    logger.LogHeartbeat(Beat::kStepDown, successor);
    last_commit_ = logger.last_commit();
  });
  CrashPoint("stepped-down");
  site_.journal.Note("step-down", fmt::format("{} stepped down for {}", own_name, successor));
  return log_->flushed().end.lsa;
}

Sequel PrimaryRole::Yield(const Peer& newer) {
  site_.Apply(RoleEvent::kLaterEpochMet);
  const std::string text = fmt::format("{} leads epoch {}, so this node is no longer the primary",
                                       newer.lineage().current().primary, newer.lineage().current().number);
  claim_.Update([&](Terms& terms) { terms.alarm = text; });
  Fence([] {});
  upkeep_->Quiet();
  capture_.WriteLast([&](CommitLogger& logger) { last_commit_ = logger.last_commit(); });
  site_.journal.Note("step-down", text);
  return BecomeStandby();
}

Sequel PrimaryRole::BecomeStandby() {
  // Commits that came just before a step-down get their answer.
  if (const Acknowledger* acknowledger = claim_.acknowledger();
      acknowledger != nullptr && claim_.terms().alarm.empty()) {
    PollUntil(kShippingPatience, [&] { return !acknowledger->HasWaiters(); });
  }
  return [&site = site_, last = *last_commit_] {
    GiveUpEpoch(site, last);
    site.shown = last;
  };
}

bool PrimaryRole::RemoveMember(const std::string& name) {
  Membership membership = log_->flushed().lineage->membership;
  if (std::erase_if(membership.members, [&](const Member& member) { return member.name == name; }) == 0)
    return false;
  capture_.Write([&](CommitLogger& logger) { logger.LogMembership(membership); });
  return true;
}

void PrimaryRole::WatchProgress() {
  const Lsa flushed = log_->flushed().end.lsa;
  if (std::exchange(last_flush_, flushed) != flushed) commits_at_last_flush_ = capture_.logged_commits();
  if (commits_stall_.Stalled(flushed, capture_.logged_commits() != commits_at_last_flush_, 15s) ||
      beats_stall_.Stalled(flushed, true, 90s)) {
    concern_.Exchange(fmt::format("the log has stopped growing; check the disks under {} and {}",
                                  site_.options.path.native(), site_.options.data_dir.native()));
  }
}

bool PrimaryRole::Finish() {
  if (last_commit_) return true;
  claim_.Update([](Terms& terms) { terms.alarm = "the daemon is stopping"; });
  upkeep_->Quiet();
  const Lsa last = capture_.CatchUp().lsa;
  PollUntil(kShippingPatience, [&] {
    const Acknowledger* const acknowledger = claim_.acknowledger();
    return (acknowledger == nullptr || !acknowledger->HasWaiters()) &&
           std::ranges::all_of(site_.followers.List(), [&](const Follower& follower) {
             return !follower.streaming || follower.flushed >= last;
           });
  });
  capture_.Rest();
  capture_.WriteLast([](CommitLogger&) {});
  for (const Follower& follower : site_.followers.List()) {
    if (follower.streaming) site_.store.Hold(follower.name, follower.flushed);
  }
  site_.store.Checkpoint();

  bool all_shipped = true;
  const LogState state = log_->flushed();
  const std::map<std::string, Lsa> holds = site_.store.control().holds;
  for (const Member& member : state.lineage->membership.members) {
    const auto hold = holds.find(member.name);
    if (member.name == site_.node.name || (hold != holds.end() && hold->second >= state.commit.lsa)) continue;
    Say(Level::kWarning, site_.options.name,
        fmt::format(
            "standby {} has not confirmed the commits up to {}; it gets them when this daemon is back",
            member.name, ToString(state.commit.position())));
    all_shipped = false;
  }
  return all_shipped;
}

EpochLsa PrimaryRole::Head(std::uint32_t /*hops*/) {
  if (!greeted_all_ && !site_.confirmed)
    throw Error(Fault::kUnreachable, "the primary is still calling its standbys");
  if (const std::string alarm = claim_.terms().alarm; !alarm.empty()) throw Error(Fault::kUnreachable, alarm);
  capture_.CatchUp();
  for (const std::string& problem : {MissingFile(), SecondNameProblem(site_.database->file())}) {
    if (!problem.empty()) throw Error(Fault::kUnreachable, problem);
  }
  return log_->flushed().position();
}

std::string PrimaryRole::Problem() const {
  const std::string concern = concern_.Get();
  return concern.empty() ? claim_.Problem() : concern;
}

void PrimaryRole::Describe(v1::DatabaseStatus& status) const {
  const Terms terms = claim_.terms();
  status.set_writable(terms.writable());
  status.set_applied_lsa(status.flushed_lsa());
  status.set_min_unapplied_lsa(status.flushed_lsa());
  status.set_commits(capture_.logged_commits());
  status.set_sync(sync_);
  if (const Acknowledger* acknowledger = claim_.acknowledger())
    status.set_unguarded_commits(acknowledger->unguarded_commits());
  const auto in_sync = [&](const std::string& name) {
    return std::ranges::find(terms.in_sync, name, &Member::name) != terms.in_sync.end();
  };
  for (v1::FollowerStatus& follower : *status.mutable_followers()) {
    follower.set_in_sync(follower.role() == "standby" && in_sync(follower.node()));
    if (!follower.connected() || follower.address().empty() || !follower.problem().empty()) continue;
    if (site_.peers.At(follower.address()).error) {
      follower.set_problem(
          fmt::format("it cannot be dialled at {}, so it cannot be promoted; correct its --advertise",
                      follower.address()));
    }
  }
  for (v1::MemberStatus& member : *status.mutable_members()) {
    member.set_in_sync(in_sync(member.node()) || (sync_ && member.node() == site_.node.name));
  }
}

}  // namespace redoubt
