#include "replica/standby/standby_role.h"

#include <fmt/format.h>

#include "redoubt/v1/admin.pb.h"
#include "redoubt/v1/replication.pb.h"
#include "replica/standby/seed.h"
#include "replica/standby/staged_database.h"
#include "shared/base/crash_point.h"
#include "shared/base/outcome.h"
#include "shared/base/poll.h"
#include "shared/store/resting_checksums.h"
#include "shared/upkeep/inspection.h"

namespace redoubt {
namespace {

constexpr Duration kReseedPauseMax = 1min, kTimeToMakeRoom = 3s;
constexpr std::uint64_t kRoomToFollow = 4 * kMiB;

}  // namespace

StandbyRole::StandbyRole(const RoleContext& context, const StandbyOptions& options, RedoFailures& failures,
                         HeldFile held)
    : context_(context),
      options_(options),
      redo_failures_(failures),
      held_(std::move(held)),
      upstream_(neighbours_, work_.store, options.may_cascade, options.delay > Duration()) {
  const StandbyStart start = RecoverStandby(context.upkeep, held_);
  log_ = work_.store.log();
  reseed_ = start.reseed;
  awaits_log_ = start.awaits_log;
  if (start.shown) StartApplying(*start.shown);
  arrears_ = neighbours_.TellArrearsBy([this] {
    const Upstream::State upstream = upstream_.state();
    const Currency::Missing missing = Unreceived(upstream);
    return Arrears{missing.likely, missing.uncaptured, upstream.news.currency.lateness()};
  });
}

HeldFile StandbyRole::End() {
  arrears_.reset();
  upstream_.Drop();
  upkeep_.reset();
  if (applier_) {
    applier_->Stop();
    held_.shown = applier_->state().commit;
  }
  return std::move(held_);
}

void StandbyRole::StartApplying(const Commit& shown) {
  StagedDatabase::Discard(work_.store.fs(), work_.options.path);  // Of a reseed that was cut short.
  work_.store.BeginOffering(work_.page_cache());
  publisher_.emplace(held_.Open(work_.options.path), 10s);
  const auto on_error = [this](const Error& error) {
    redo_error_.Exchange(error);
    context_.wake();
  };
  const auto on_shown = [this](std::span<const TimedCommit> commits) {
    work_.journal.lags().NoteShown(commits, WallNow() + clock_offset_.load());
  };
  // With these at hand, a promotion need not read the database.
  if (!AreChecksumsOf(shown, held_.checksums))
    held_.checksums = work_.store.folder().ChecksumsAt(shown, work_.progress());
  applier_ = std::make_unique<Applier>(log_, *publisher_, shown,
                                       ApplierOptions{work_.options.redo_workers, options_.delay, on_error,
                                                      std::bind_front(&Ages::Of, &work_.store.ages()),
                                                      redo_failures_.read_to, &held_.checksums, on_shown});
  applies_ = applier_->OnApply([this] {
    upstream_.Nudge();
    context_.progress();
  });
  upkeep_.emplace(
      context_.upkeep, *applier_, log_,
      [this] {
        const Commit shown = applier_->state().commit;
        log_->Flush();  // What is kept for the next start must not lie beyond it.
        return shown;
      },
      &held_.database->wal());
}

std::optional<Ending> StandbyRole::Tend(const Orders& orders, Duration& again) {
  if (applier_) {
    held_.database->CheckStillInPlace();
    if (held_.database->writes().TakeSuspicion()) {
      context_.upkeep.suspicions.NoteForeignWrite();
      // The checksums do not show the fence.
      if (!held_.database->IsFenced({})) return Reexamine();
    }
    applier_->SetDelay(orders.undelayed ? Duration() : options_.delay);
    applier_->SetUrgent(orders.source != Orders::Source::kUsual);
  }
  HandleRedoError();
  if (const auto error = upstream_.TakeError()) HandleStreamError(*error);

  if (std::optional<Ending> ending = TakeArchiveIfOrdered(orders)) return ending;

  const LogState state = log_ ? log_->flushed() : LogState();
  if (!state.lineage->successor.empty() && state.lineage->successor == neighbours_.node().name)
    CrashPoint("step-down-answered");
  if (orders.move == Orders::Move::kOpen && orders.epoch > state.lineage->current().number && applier_)
    return TakeOver(again);

  if (!reseed_) concern_.Exchange("");
  if (orders.source == Orders::Source::kNone || work_.store.Summarize().pledge != Pledge()) {
    upstream_.Drop();
  } else if (IsMakingRoom(state)) {
    concern_.Exchange(
        fmt::format("the disk under {} has too little space, so no more log is taken until what is here is "
                    "applied; free some, or enlarge the disk",
                    work_.options.data_dir.native()));
  } else if (const auto upstream = upstream_.Look(orders, again)) {
    if (std::optional<Ending> ending = TurnTo(*upstream)) return ending;
  }

  const Upstream::State upstream = upstream_.state();
  if (upstream.connected) {
    neighbours_.NoteFresh(upstream.news.heard + kFreshFor - upstream.silence * 2, upstream.clock_offset());
    if (redoubt::Leads(*upstream.peer, *state.lineage)) LetMembersGo(state);
  }
  TellGroup(state, upstream);
  if (awaits_log_ && !reseed_) return AwaitLog(state, upstream, again);
  if (log_ && !applier_ && !reseed_) return InstallIfReady(state);
  WatchProgress(state);
  return std::nullopt;
}

// Recovery reads a file that someone else has written, and builds it again if need be.
Ending StandbyRole::Reexamine() {
  return {[](const Workspace&, HeldFile& held) { held.shown.reset(); }};
}

void StandbyRole::TellGroup(const LogState& state, const Upstream::State& upstream) {
  const std::tuple now(state.lineage, upstream.connected ? upstream.address : "", stuck_.load());
  if (std::exchange(last_shown_, now) != now) context_.news();
}

void StandbyRole::Show(DatabaseView& view) const {
  const Upstream::State upstream = upstream_.state();
  view.working = applier_ != nullptr;
  view.stuck = stuck_;
  view.applied = Applied();
  view.taking = taking_.Get();
  if (!upstream.connected) return;
  view.source = upstream.peer->name;
  view.copy.fed = redoubt::Leads(*upstream.peer, *view.lineage);
}

Footing StandbyRole::footing() const {
  if (!applier_ || stuck_) return {};
  return {.lineage = log_->offered().lineage, .reach = Applied()};
}

// Readers see a commit a moment before it counts as applied, but never before it is in the log.
void StandbyRole::Look(Glimpse& glimpse) {
  if (applier_ && MissingFile().empty()) glimpse.commit = log_->offered().commit.lsa;
}

// Log can go only once it is applied and a snapshot is taken, and a failed write of more would stop both.
bool StandbyRole::IsMakingRoom(const LogState& state) {
  if (!applier_ || stuck_ || options_.delay > Duration() || upstream_.state().connected) return false;
  const bool behind = applier_->state().commit.lsa < state.commit.lsa;
  if (behind || !work_.journal.meter().Line().empty()) making_room_until_ = Now() + kTimeToMakeRoom;
  if (Now() >= making_room_until_) return false;
  const DiskSpace disk = work_.disk.Measure();
  return disk.size != 0 && disk.free < disk.reserve() + kRoomToFollow;
}

void StandbyRole::HandleRedoError() {
  const std::optional<Error> error = redo_error_.Exchange(std::nullopt);
  if (!error) return;
  // A restart finds a damaged database. A damaged log must be mended first, or given up.
  const Lsa shown = applier_->state().commit.lsa;
  const bool is_damage = error->fault() == Fault::kDamaged;
  if (is_damage) redo_failures_.read_to = std::max(redo_failures_.read_to, applier_->state().dispatched);
  redo_failures_.repeats =
      is_damage && std::exchange(redo_failures_.shown, shown) == shown ? redo_failures_.repeats + 1 : 0;
  const bool log_is_lost =
      is_damage && !MendLog(work_, neighbours_,
                            FindDamagedSegments(log_->folder(), log_->flushed().end.lsa, work_.progress()),
                            log_->flushed().end)
                        .empty();
  if (error->fault() != Fault::kNotKept && !log_is_lost && redo_failures_.repeats < 2) throw Error(*error);
  reseed_ = Reseed{error->what()};
  stuck_ = true;
  upstream_.Drop();
}

void StandbyRole::HandleStreamError(const Error& error) {
  const Upstream::State upstream = upstream_.state();
  const Kinship kinship = Compare(neighbours_.Self().lineage(), upstream.peer->lineage());
  const bool damaged = error.fault() == Fault::kDamaged;
  stream_damaged_since_ = damaged ? std::min(stream_damaged_since_, Now()) : Instant::max();
  if (error.fault() == Fault::kNotKept && CatchUpFromArchive(*upstream.peer)) return;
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

Ending StandbyRole::RewindTo(Lsa fork, std::string_view which) {
  return {[fork, which](const Workspace& work, HeldFile&) { PrepareRewind(work, fork, which); }};
}

std::optional<Ending> StandbyRole::TakeOver(Duration& again) {
  upstream_.Drop();
  log_->Flush();
  if (!context_.upkeep.suspicions.FileIsClear()) return Reexamine();
  if (stuck_) {
    return RewindTo(applier_->state().commit.lsa, "this node cannot apply");
  }
  applier_->SetDelay({});
  applier_->SetUrgent(true);
  applier_->Expect({});
  applier_->ApplyHere();
  if (applier_->state().commit.lsa != log_->flushed().commit.lsa) {
    again = 1ms;
    return std::nullopt;
  }
  return Ending{.opens_epoch = true};
}

std::optional<Ending> StandbyRole::TurnTo(const Sighting& upstream) {
  upstream_.Drop();
  if (upstream.peer->is_primary && work_.store.Summarize().is_restored) work_.store.NoteFoundPrimary();
  if (reseed_) return ReseedFrom(upstream);
  if (!log_) return SeedFrom(upstream);

  log_->Flush();
  const LogState state = log_->flushed();
  if (!state.lineage->epochs.empty()) {
    const Lsa fork = Fork(*state.lineage, upstream.peer->lineage()).value_or(Lsa());
    if (fork < state.end.lsa) {
      if (awaits_log_) return Ending{[](const Workspace& work, HeldFile&) { work.store.GiveUpResuming(); }};
      reseed_ = ObstacleToRewind(work_, fork, applier_ != nullptr);
      if (reseed_) return ReseedFrom(upstream);
      return RewindTo(fork, "the new primary does not have");
    }
  }
  upstream_.Follow(
      upstream, log_,
      {.self = neighbours_.Self(),
       .delayed = options_.delay > Duration(),
       .seeded = applier_ != nullptr,
       .applied = [this] { return Applied(); },
       .offered =
           [this](const UpstreamNews& news, bool in_a_hurry) {
             clock_offset_ = news.currency.clock_offset();
             if (!applier_) return;
             applier_->Expect(news.end);
             in_a_hurry ? applier_->ApplySoon() : applier_->ApplyHere();
           },
       .flushed =
           [this, lineage = state.lineage]() mutable {
             const auto now = log_->flushed().lineage;
             const bool changed = std::exchange(lineage, now) != now;
             if (changed) context_.news();
             if (changed || !applier_) context_.wake();
             // That part was not offered before the flush.
             if (changed && applier_) applier_->ApplySoon();
           },
       // Without a snapshot, a file that a power cut left ahead of the log could not be built again.
       .must_flush_first = [this] { return LacksFirstSnapshot(); },
       .on_news = context_.wake,
       .ages = &work_.store.ages(),
       .lags = &work_.journal.lags()});
  return std::nullopt;
}

std::optional<Ending> StandbyRole::SeedFrom(const Sighting& upstream) {
  const bool first = work_.store.control().database_id == 0;
  std::shared_ptr<Seed> seed;
  try {
    seed = std::make_shared<Seed>(
        work_, SeedSource{*neighbours_.node().connect(upstream.address), neighbours_.Self(), *upstream.peer},
        Seed::Reach::kSnapshot);
  } catch (const Error& error) {
    if (error.fault() == Fault::kFailed || error.fault() == Fault::kCancelled) throw;
    upstream_.Shun(upstream.address, error);
    return std::nullopt;
  }
  return Ending{[seed, first, source = upstream.peer->name](const Workspace& work, HeldFile& held) {
    held.checksums = seed->MoveIn();
    if (first) work.journal.Note("seed", fmt::format("seeded from {}", source));
  }};
}

std::optional<Ending> StandbyRole::ReseedFrom(const Sighting& upstream) {
  if (Now() < next_reseed_) return std::nullopt;
  // With either side's log gone, nothing shows that a later epoch has all of this node's commits.
  const Peer self = neighbours_.Self();
  const bool unprovable =
      !self.has_log() || upstream.peer->log.base > self.log.end.lsa ||
      Fork(self.lineage(), upstream.peer->lineage()).value_or(Lsa()) < self.log.commit.lsa;
  if (unprovable && Compare(self.lineage(), upstream.peer->lineage()) == Kinship::kNewer)
    reseed_->diverged = true;

  ExplainReseed();
  const Instant start = Now();
  try {
    const auto replacement = std::make_shared<Seed>(
        work_, SeedSource{*neighbours_.node().connect(upstream.address), self, *upstream.peer},
        options_.delay > Duration() ? Seed::Reach::kLog : Seed::Reach::kLastCommit);
    return Ending{[reseed = *reseed_, replacement](const Workspace& work, HeldFile& held) {
      PrepareReseed(work, held, reseed, *replacement);
    }};
  } catch (const Error& error) {
    work_.cancellation->ThrowIfCancelled();
    // The same snapshot would fail again, so each try waits longer.
    const bool passing = IsPassing(error);
    if (!passing) reseed_pause_ = std::clamp<Duration>(2 * reseed_pause_, 1s, kReseedPauseMax);
    next_reseed_ = Now() + (passing ? 200ms : reseed_pause_ + 4 * (Now() - start));
    reseed_failure_ = fmt::format("; what {} offers is no better yet: {}", upstream.peer->name, error.what());
    return std::nullopt;
  }
}

void StandbyRole::ExplainReseed() {
  const std::string state =
      applier_ ? fmt::format("stays at the commit {}, where a forced promotion would take it, and ",
                             ToString(applier_->state().commit.position()))
               : "";
  concern_.Exchange(
      fmt::format("this copy {}must be seeded again: {}{}", state, reseed_->reason, reseed_failure_));
}

// With no source it must still become a standby that can be promoted.
std::optional<Ending> StandbyRole::AwaitLog(const LogState& state, const Upstream::State& upstream,
                                            Duration& again) {
  const bool over = upstream.connected ? state.end.lsa >= upstream.news.end : Now() > started_ + kSilenceMax;
  again = std::min<Duration>(again, 50ms);
  if (!over) return std::nullopt;
  return Ending{[](const Workspace& work, HeldFile&) { work.store.GiveUpResuming(); }};
}

std::optional<Ending> StandbyRole::InstallIfReady(const LogState& state) {
  const Lsa from = work_.store.control().install_from;
  const Upstream::State upstream = upstream_.state();
  // A rewind upstream may have taken away the commit that it was waiting for.
  const bool caught_up =
      upstream.connected && upstream.news.end != Lsa() && state.end.lsa >= upstream.news.end;
  if (state.commit.lsa < from && !caught_up) return std::nullopt;
  reseed_ = InstallDatabase(work_, held_, state, options_.delay);
  if (!reseed_) return Ending();
  upstream_.Drop();
  context_.wake();
  return std::nullopt;
}

// Keeping log for the members is the primary's job.
void StandbyRole::LetMembersGo(const LogState& state) {
  const std::vector<Follower> followers = neighbours_.followers().List();
  for (const auto& [name, lsa] : work_.store.control().holds) {
    const auto follower = std::ranges::find(followers, name, &Follower::name);
    const bool connected = follower != followers.end() && follower->streaming;
    if (!connected && state.lineage->membership.Find(name) != nullptr) neighbours_.followers().Forget(name);
  }
}

void StandbyRole::WatchProgress(const LogState& state) {
  if (reseed_) return ExplainReseed();
  if (!applier_) return;
  if (std::string reader = work_.journal.NoteLongReader(long_reader_.Look(*held_.database)); !reader.empty())
    concern_.Exchange(std::move(reader));
  const AppliedState applied = applier_->state();
  const bool due = options_.delay == Duration() && applied.commit.lsa < state.commit.lsa;
  if (stall_.Stalled(applied.min_unapplied, due, 30s)) {
    concern_.Exchange(fmt::format("redo has stopped making progress; check the disk under {}",
                                  work_.options.path.native()));
  }
}

bool StandbyRole::Finish() {
  if (!log_) return true;
  const auto awaited = [&] {
    const auto lineage = log_->flushed().lineage;
    const Member* const member = lineage->membership.Find(neighbours_.node().name);
    return member != nullptr && member->in_sync && upstream_.state().connected;
  };
  upstream_.Leave();
  PollUntil(2s, [&] { return !awaited(); });
  upstream_.Drop();
  if (!applier_) return true;
  upkeep_->Quiet();
  log_->Flush();
  applier_->Expect({});
  applier_->SetUrgent(true);
  applier_->ApplyHere();
  applier_->Stop();
  publisher_->Sync();
  work_.store.NoteApplied(applier_->state().commit.lsa);
  work_.store.EndOffering();

  // A batch that was cut short leaves the publisher spent.
  publisher_.reset();
  const bool is_whole = WalPublisher(*held_.database, 1s).EmptyWal();
  if (is_whole && !stuck_ && AreChecksumsOf(applier_->state().commit, held_.checksums) &&
      context_.upkeep.suspicions.FileIsClear() && held_.database->writes().TrustedStamp())
    SaveRestingChecksums(work_.store.folder(), held_.database->file(), held_.checksums);
  return true;
}

Outcome<EpochLsa> StandbyRole::Head(std::uint32_t hops, Duration patience) {
  const Upstream::State upstream = upstream_.state();
  if (!upstream.connected) return std::unexpected(Problem());
  Outcome<EpochLsa> head = AskForHead(*neighbours_.node().connect(upstream.address), work_.options.name,
                                      work_.store.control().database_id, hops, patience);
  // The primary has flushed that much. In another epoch, this log's end may be about to be undone.
  if (head && log_ && head->epoch == work_.store.Summarize().log.lineage->current().number)
    log_->SettleUpTo(std::min(head->lsa, work_.store.Offered().end.lsa));
  return head;
}

Lsa StandbyRole::Settled() const {
  try {
    return log_ ? log_->settled().end.lsa : Lsa();
  } catch (const Error&) {
    return {};  // The log has failed, and this role is about to end.
  }
}

void StandbyRole::CatchUp() {
  const Lsa shown = Applied();
  PollUntil(1s, [&] { return Settled() >= shown || !upstream_.state().connected; });
}

std::string StandbyRole::Problem() const {
  if (awaits_log_)
    return "this copy is ahead of its log after a power cut, and is fetching the rest; wait for it";
  if (std::string concern = concern_.Get(); !concern.empty()) return concern;
  if (!applier_ && !work_.journal.meter().Line().empty()) return "this copy is being seeded; wait for it";
  std::string problem = upstream_.Problem();
  if (!problem.empty()) return problem;
  if (!applier_) return "this copy is being seeded; wait for it";
  return LacksFirstSnapshot() ? "this copy can be read, and is taking its first snapshot; wait for it" : "";
}

// Until it has one, nothing can be restored from it.
bool StandbyRole::LacksFirstSnapshot() const {
  if (!has_snapshot_) has_snapshot_ = !work_.store.folder().snapshots().Files().empty();
  return !has_snapshot_;
}

Currency::Missing StandbyRole::Unreceived(const Upstream::State& upstream) const {
  const Store::Summary own = work_.store.Summarize();
  const Lsa end = work_.store.Offered().end.lsa;
  const bool lacking = !upstream.connected || upstream.news.last_commit > end;
  Currency::Missing missing = upstream.news.currency.Judge(lacking, Now());
  // Until it hears from a source, only its log tells how current it is.
  if (upstream.news.heard == Instant::min() && own.log.time != WallTime()) {
    const WallTime now = WallNow();
    missing.likely = now - TrueTime(work_.store, own.log.end.lsa, own.log.time, now);
  }
  missing.likely =
      std::max({missing.likely, upstream.silence, upstream.news.currency.lateness().AgeAfter(end, Now())});
  missing.at_most = std::max(missing.at_most, missing.likely);
  return missing;
}

void StandbyRole::Describe(v1::DatabaseStatus& status) const {
  const Upstream::State upstream = upstream_.state();
  status.set_upstream(upstream.address.empty() ? neighbours_.follow() : upstream.address);
  status.set_connected(upstream.connected);
  status.set_delay_seconds(Seconds(options_.delay));
  const Currency& currency = upstream.news.currency;
  const Currency::Missing missing = Unreceived(upstream);
  const AppliedState applied = applier_ ? applier_->state() : AppliedState();
  const LogState state = log_ ? log_->offered() : LogState();
  DescribeLag({.uncaptured = missing.uncaptured,
               .unshipped = missing.likely,
               .unapplied = std::max(
                   commit_ages_.After(state, applied.commit.lsa, WallNow() + upstream.clock_offset()),
                   currency.lateness().AgeAfter(applied.commit.lsa, Now())),
               .unshipped_bytes = BytesBetween(state.end.lsa, upstream.news.end),
               .unapplied_bytes = applier_ ? BytesBetween(applied.position, state.end.lsa) : 0},
              status);
  status.set_lag_at_most_seconds(std::max(status.lag_seconds(), Seconds(missing.at_most)) +
                                 Seconds(currency.doubt()));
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
