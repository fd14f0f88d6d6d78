#include "daemon/roles/standby_role.h"

#include <fmt/format.h>

#include "daemon/database/describe.h"
#include "daemon/database/inspection.h"
#include "daemon/roles/epoch.h"
#include "redoubt/v1/admin.pb.h"
#include "redoubt/v1/replication.pb.h"
#include "replica/seed.h"
#include "shared/base/poll.h"

namespace redoubt {
namespace {

constexpr Duration kReseedPauseMax = 1min, kTimeToMakeRoom = 3s;
constexpr std::uint64_t kRoomToFollow = 4 * kMiB;

}  // namespace

StandbyRole::StandbyRole(Site& site) : site_(site), upstream_(site) {
  const StandbyStart start = RecoverStandby(site);
  log_ = site.store.log();
  reseed_ = start.reseed;
  if (start.shown) StartApplying(*start.shown);
}

StandbyRole::~StandbyRole() {
  upstream_.Drop();
  upkeep_.reset();
  if (!applier_) return;
  applier_->Stop();
  site_.shown = applier_->state().commit;
}

void StandbyRole::StartApplying(const Commit& shown) {
  publisher_.emplace(site_.OpenDatabase(), 10s);
  const auto on_error = [this](const Error& error) {
    redo_error_.Exchange(error);
    site_.wake();
  };
  // With these at hand, a promotion need not read the database.
  if (!AreChecksumsOf(shown, site_.checksums))
    site_.checksums = site_.store.folder().ChecksumsAt(shown, site_.progress());
  applier_ =
      std::make_unique<Applier>(log_, *publisher_, shown,
                                ApplierOptions{site_.options.redo_workers, site_.options.delay, on_error,
                                               std::bind_front(&Ages::Of, &site_.store.ages()),
                                               site_.redo_failed_before, &site_.checksums});
  applies_ = applier_->OnApply([this] { upstream_.Nudge(); });
  upkeep_.emplace(
      site_, *applier_, log_, [this] { return applier_->state().commit; }, &site_.database->wal());
}

Sequel StandbyRole::Tend(const Intent& intent, Duration& again) {
  if (applier_) {
    site_.database->CheckStillInPlace();
    if (site_.database->writes().TakeSuspicion()) {
      ++site_.suspicions;
      site_.damage_found.Notify();
      // The checksums do not show the fence.
      if (!site_.database->IsFenced({})) return Reexamine();
    }
    applier_->SetDelay(intent.undelayed ? Duration() : site_.options.delay);
    applier_->SetUrgent(intent.promoting);
  }
  HandleRedoError();
  if (const auto error = upstream_.TakeError()) HandleStreamError(*error);

  const LogState state = log_ ? log_->flushed() : LogState();
  const std::pair role_record{state.lineage->current().id, state.lineage->successor};
  if (std::exchange(last_role_record_, role_record) != role_record) {
    site_.Apply(EventInLog(*state.lineage, {}, site_.node.name));
  }
  if (const std::uint32_t epoch = EpochToOpen(intent, state, again)) return TakeOver(epoch, intent, again);

  if (intent.stand_on != 0 || site_.store.control().stood_on != 0) {
    upstream_.Drop();
  } else if (IsMakingRoom(state)) {
    concern_.Exchange(
        fmt::format("the disk under {} has too little space, so no more log is taken until what is here is "
                    "applied; free some, or enlarge the disk",
                    site_.options.data_dir.native()));
  } else if (const auto upstream = upstream_.Look(intent, again)) {
    if (Sequel sequel = TurnTo(*upstream)) return sequel;
  }

  if (const Upstream::State upstream = upstream_.state(); upstream.connected) {
    site_.fresh_until = upstream.news.heard + kFreshFor - upstream.silence * 2;
    site_.clock_offset = upstream.news.clock_offset;
    if (Leads(*upstream.peer, *state.lineage)) LetMembersGo(state);
  }
  if (log_ && !applier_ && !reseed_) return InstallIfReady(state);
  WatchProgress(state);
  return std::nullopt;
}

// Recovery reads a file that someone else has written, and builds it again if need be.
Sequel StandbyRole::Reexamine() {
  return [&site = site_] { site.shown.reset(); };
}

// Log can go only once it is applied and a snapshot is taken, and a failed write of more would stop both.
bool StandbyRole::IsMakingRoom(const LogState& state) {
  if (!applier_ || stuck_ || site_.options.delay > Duration() || upstream_.state().connected) return false;
  const bool behind = applier_->state().commit.lsa < state.commit.lsa;
  if (behind || !site_.journal.meter().Line().empty()) making_room_until_ = Now() + kTimeToMakeRoom;
  if (Now() >= making_room_until_) return false;
  const DiskSpace disk = site_.disk.Measure();
  return disk.size != 0 && disk.free < disk.reserve() + kRoomToFollow;
}

void StandbyRole::HandleRedoError() {
  const std::optional<Error> error = redo_error_.Exchange(std::nullopt);
  if (!error) return;
  // A restart finds a damaged database. A damaged log must be mended first, or given up.
  const Lsa shown = applier_->state().commit.lsa;
  const bool is_damage = error->fault() == Fault::kDamaged;
  if (is_damage) site_.redo_failed_before = std::max(site_.redo_failed_before, applier_->state().dispatched);
  site_.redo_failures =
      is_damage && std::exchange(site_.redo_failed_at, shown) == shown ? site_.redo_failures + 1 : 0;
  const bool log_is_lost =
      is_damage &&
      !MendLog(site_, FindDamagedSegments(log_->folder(), log_->flushed().end.lsa, site_.progress()),
               log_->flushed().end)
           .empty();
  if (error->fault() != Fault::kNotKept && !log_is_lost && site_.redo_failures < 2) throw Error(*error);
  reseed_ = Reseed{error->what()};
  stuck_ = true;
  upstream_.Drop();
}

void StandbyRole::HandleStreamError(const Error& error) {
  const Upstream::State upstream = upstream_.state();
  const Kinship kinship = Compare(site_.Self().lineage(), upstream.peer->lineage());
  const bool damaged = error.fault() == Fault::kDamaged;
  stream_damaged_since_ = damaged ? std::min(stream_damaged_since_, Now()) : Instant::max();
  if (error.fault() == Fault::kNotKept || (damaged && Now() - stream_damaged_since_ > kSilenceMax)) {
    reseed_ = Reseed{
        fmt::format("{} cannot send the log that this node needs: {}", upstream.peer->name, error.what())};
  } else if (error.fault() == Fault::kRefused && kinship == Kinship::kNewer) {
    reseed_ = Reseed{
        fmt::format("the later epoch of {} does not continue this node's log", upstream.peer->name), true};
  } else {
    upstream_.Shun(upstream.address, error);
  }
}

std::uint32_t StandbyRole::EpochToOpen(const Intent& intent, const LogState& state, Duration& again) {
  const Lineage& lineage = *state.lineage;
  if (!applier_ || (reseed_ && !intent.forced)) return 0;
  if (intent.open_epoch > lineage.current().number) return intent.open_epoch;
  if (reseed_) return 0;
  const std::string missing_election = site_.MissingElection();
  concern_.Exchange(missing_election);
  if (site_.elects() || !missing_election.empty() || lineage.successor != site_.node.name) return 0;

  // A step-down may be old, and another node forced in since. The one that stepped down would know.
  named_at_ = std::min(named_at_, Now());
  const Member* const member = lineage.membership.Find(lineage.current().primary);
  const std::string address = member != nullptr ? member->address : lineage.current().address;
  site_.peers.Ask({address}, std::min<Duration>(100ms, Now() - named_at_));
  again = std::min<Duration>(again, 100ms);
  const Sighting former = site_.peers.At(address);
  if (former.HeardSince(named_at_) && former.peer->has_log() &&
      Compare(lineage, former.peer->lineage()) == Kinship::kSame) {
    return lineage.current().number + 1;
  }
  concern_.Exchange(fmt::format(
      "{} stepped down for this node, but does not answer; start it, or run `redoubt promote --force` here",
      lineage.current().primary));
  return 0;
}

Sequel StandbyRole::TakeOver(std::uint32_t epoch, const Intent& intent, Duration& again) {
  site_.Apply(RoleEvent::kPromoteAsked);
  upstream_.Drop();
  log_->Flush();
  if (site_.suspicions_cleared != site_.suspicions) return Reexamine();
  if (stuck_) {
    return [&site = site_, last_good = applier_->state().commit.lsa] {
      PrepareRewind(site, last_good, "this node cannot apply");
    };
  }
  applier_->SetDelay({});
  applier_->SetUrgent(true);
  applier_->Expect({});
  applier_->ApplyHere();
  if (applier_->state().commit.lsa != log_->flushed().commit.lsa) {
    again = 1ms;
    return std::nullopt;
  }
  return [&site = site_, log = log_, epoch, intent] {
    site.database->wal().Sync();
    OpenEpoch(site, epoch, intent, [&](const auto& write) {
      CommitLogger logger(*log, site.node.name, site.node.address);
      write(logger);
      log->Flush();
    });
  };
}

Sequel StandbyRole::TurnTo(const Sighting& upstream) {
  upstream_.Drop();
  if (reseed_) return ReseedFrom(upstream);
  if (!log_) return SeedFrom(upstream);

  log_->Flush();
  const LogState state = log_->flushed();
  if (!state.lineage->epochs.empty()) {
    const Lsa fork = Fork(*state.lineage, upstream.peer->lineage()).value_or(Lsa());
    if (fork < state.end.lsa) {
      site_.Apply(RoleEvent::kLaterEpochMet);
      reseed_ = ObstacleToRewind(site_, fork, applier_ != nullptr);
      if (reseed_) return ReseedFrom(upstream);
      return [&site = site_, fork] { PrepareRewind(site, fork, "the new primary does not have"); };
    }
  }
  upstream_.Follow(upstream, log_,
                   {.self = site_.Self(),
                    .delayed = site_.options.delay > Duration(),
                    .seeded = applier_ != nullptr,
                    .applied = [this] { return Applied(); },
                    .flushed =
                        [this, lineage = state.lineage](Lsa upstream_end, bool in_a_hurry) mutable {
                          const auto now = log_->flushed().lineage;
                          if (std::exchange(lineage, now) != now || !applier_) site_.wake();
                          if (!applier_) return;
                          applier_->Expect(upstream_end);
                          in_a_hurry ? applier_->ApplySoon() : applier_->ApplyHere();
                        },
                    .on_news = site_.wake,
                    .ages = &site_.store.ages()});
  return std::nullopt;
}

Sequel StandbyRole::SeedFrom(const Sighting& upstream) {
  const bool first = site_.store.control().database_id == 0;
  try {
    Seed(site_.store,
         {*site_.node.connect(upstream.address), site_.Self(), *upstream.peer, *site_.cancellation()},
         site_.progress());
  } catch (const Error& error) {
    if (error.fault() == Fault::kFailed || error.fault() == Fault::kCancelled) throw;
    upstream_.Shun(upstream.address, error);
    return std::nullopt;
  }
  if (first) site_.journal.Note("seed", fmt::format("seeded from {}", upstream.peer->name));
  return [] {};
}

Sequel StandbyRole::ReseedFrom(const Sighting& upstream) {
  if (Now() < next_reseed_) return std::nullopt;
  // With either side's log gone, nothing shows that a later epoch has all of this node's commits.
  const Peer self = site_.Self();
  const bool unprovable =
      !self.has_log() || upstream.peer->log.base > self.log.end.lsa ||
      Fork(self.lineage(), upstream.peer->lineage()).value_or(Lsa()) < self.log.commit.lsa;
  if (unprovable && Compare(self.lineage(), upstream.peer->lineage()) == Kinship::kNewer)
    reseed_->diverged = true;

  ExplainReseed();
  const Instant start = Now();
  try {
    const auto replacement = std::make_shared<Replacement>(
        site_.store,
        SeedSource{*site_.node.connect(upstream.address), self, *upstream.peer, *site_.cancellation()},
        RebuildOptions{site_.options.redo_workers, site_.progress()});
    return [&site = site_, reseed = *reseed_, replacement] { PrepareReseed(site, reseed, *replacement); };
  } catch (const Error& error) {
    site_.cancellation()->ThrowIfCancelled();
    // The same snapshot would fail again, so each try waits longer.
    const bool passing = error.fault() == Fault::kUnreachable || error.fault() == Fault::kCancelled;
    if (!passing) reseed_pause_ = std::clamp<Duration>(2 * reseed_pause_, 1s, kReseedPauseMax);
    next_reseed_ = Now() + (passing ? 200ms : reseed_pause_ + 4 * (Now() - start));
    reseed_failure_ = fmt::format("; what {} offers is no better yet: {}", upstream.peer->name, error.what());
    return std::nullopt;
  }
}

void StandbyRole::ExplainReseed() {
  const std::string state =
      applier_ ? fmt::format("stays at the commit {}, where `redoubt promote --force` would take it, and ",
                             ToString(applier_->state().commit.position()))
               : "";
  concern_.Exchange(
      fmt::format("this copy {}must be seeded again: {}{}", state, reseed_->reason, reseed_failure_));
}

Sequel StandbyRole::InstallIfReady(const LogState& state) {
  const Lsa from = site_.store.control().install_from;
  const Upstream::State upstream = upstream_.state();
  // A rewind upstream may have taken away the commit that it was waiting for.
  const bool caught_up =
      upstream.connected && upstream.news.end != Lsa() && state.end.lsa >= upstream.news.end;
  if (state.commit.lsa < from && !caught_up) return std::nullopt;
  reseed_ = InstallDatabase(site_, state);
  if (!reseed_) return [] {};
  upstream_.Drop();
  site_.wake();
  return std::nullopt;
}

// Keeping log for the members is the primary's job.
void StandbyRole::LetMembersGo(const LogState& state) {
  const std::vector<Follower> followers = site_.followers.List();
  for (const auto& [name, lsa] : site_.store.control().holds) {
    const auto follower = std::ranges::find(followers, name, &Follower::name);
    const bool connected = follower != followers.end() && follower->streaming;
    if (!connected && state.lineage->membership.Find(name) != nullptr) site_.followers.Forget(name);
  }
}

void StandbyRole::WatchProgress(const LogState& state) {
  if (reseed_) return ExplainReseed();
  if (!applier_) return;
  if (std::string reader = site_.journal.NoteLongReader(long_reader_.Look(*site_.database)); !reader.empty())
    concern_.Exchange(std::move(reader));
  const AppliedState applied = applier_->state();
  const bool due = site_.options.delay == Duration() && applied.commit.lsa < state.commit.lsa;
  if (stall_.Stalled(applied.min_unapplied, due, 30s)) {
    concern_.Exchange(fmt::format("redo has stopped making progress; check the disk under {}",
                                  site_.options.path.native()));
  }
}

bool StandbyRole::Finish() {
  if (!log_) return true;
  const auto awaited = [&] {
    const auto lineage = log_->flushed().lineage;
    const Member* const member = lineage->membership.Find(site_.node.name);
    return member != nullptr && member->in_sync && upstream_.state().connected;
  };
  upstream_.Leave();
  PollUntil(2s, [&] { return !awaited(); });
  upstream_.Drop();
  if (!applier_) return true;
  upkeep_->Quiet();
  applier_->Expect({});
  applier_->SetUrgent(true);
  applier_->ApplyHere();
  applier_->Stop();
  publisher_->Sync();
  site_.store.Checkpoint([&](Control& control) { control.applied = applier_->state().commit.lsa; });

  // A batch that was cut short leaves the publisher spent.
  publisher_.reset();
  WalPublisher(*site_.database, 1s).EmptyWal();
  return true;
}

EpochLsa StandbyRole::Head(std::uint32_t hops) {
  const Upstream::State upstream = upstream_.state();
  if (!upstream.connected) throw Error(Fault::kUnreachable, Problem());
  return AskForHead(*site_.node.connect(upstream.address), site_.options.name,
                    site_.store.control().database_id, hops);
}

std::string StandbyRole::Problem() const {
  if (std::string concern = concern_.Get(); !concern.empty()) return concern;
  if (!applier_ && !site_.journal.meter().Line().empty()) return "this copy is being seeded; wait for it";
  const std::string problem = upstream_.state().problem;
  return problem.empty() && !applier_ ? "this copy is being seeded; wait for it" : problem;
}

void StandbyRole::Describe(v1::DatabaseStatus& status) const {
  const Upstream::State upstream = upstream_.state();
  status.set_upstream(upstream.address.empty() ? site_.options.follow : upstream.address);
  status.set_connected(upstream.connected);
  status.set_delay_seconds(Seconds(site_.options.delay));
  status.set_lag_seconds(Seconds(upstream.silence));
  if (!log_) return;

  const AppliedState applied = applier_ ? applier_->state() : AppliedState();
  const LogState state = log_->flushed();
  const WallTime now = WallNow() + upstream.news.clock_offset;
  // The first commit that has not arrived was made after the last record that has.
  const bool unshipped = upstream.news.last_commit > state.end.lsa && state.time != WallTime();
  const Backlog backlog{
      .unshipped_since =
          unshipped ? std::optional(TrueTime(site_, state.end.lsa, state.time, now)) : std::nullopt,
      .unapplied_since = WaitingSince(site_, state, applied.commit.lsa, now),
      .unshipped_bytes = BytesBetween(state.end.lsa, upstream.news.end),
      .unapplied_bytes = applier_ ? BytesBetween(applied.position, state.end.lsa) : 0,
      .silence = upstream.silence};
  DescribeLag(backlog, now, status);
  if (!applier_) return;

  status.set_applied_lsa(ToString(state.lineage->Position(applied.position)));
  status.set_min_unapplied_lsa(ToString(state.lineage->Position(applied.min_unapplied)));
  status.set_commits(applied.commits);
  for (const RedoWorkerStatistics& statistics : applier_->statistics()) {
    v1::RedoWorkerStatus& worker = *status.add_redo_workers();
    worker.set_queued(statistics.queued);
    worker.set_applied(statistics.applied);
    worker.set_pages_read(statistics.pages_read);
    worker.set_busy_seconds(Seconds(statistics.busy));
  }
}

}  // namespace redoubt
