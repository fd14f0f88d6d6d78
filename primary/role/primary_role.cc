#include "primary/role/primary_role.h"

#include <fmt/format.h>

#include <algorithm>

#include "primary/recovery/epoch.h"
#include "primary/recovery/primary_recovery.h"
#include "redoubt/v1/admin.pb.h"
#include "shared/base/crash_point.h"
#include "shared/base/logging.h"
#include "shared/base/poll.h"
#include "shared/role/describe.h"
#include "shared/sqlite/wal_publisher.h"

namespace redoubt {
namespace {

constexpr Duration kTransactionPatience = 30s, kShippingPatience = 3s, kUnguardedRemembered = 5min;
constexpr Duration kBacklogTolerated = 15s, kGlance = 100ms;

}  // namespace

PrimaryRole::PrimaryRole(const RoleContext& context, const PrimaryOptions& options, PrimaryFile file)
    : context_(context),
      behind_proxy_(options.behind_proxy),
      file_(std::move(file)),
      database_(file_.Open()),
      log_(work_.store.RequireLog()),
      gatekeeper_(MakeAcknowledger(options), log_->flushed().lineage->current().id),
      capture_(database_, log_,
               std::make_unique<CommitLogger>(*log_, neighbours_.node().name, neighbours_.node().address),
               work_.trust(), work_.journal.lags(), context.upkeep.fail, context.progress) {
  const LogState before = log_->flushed();
  const WallTime now = WallNow();
  const Instant absent_since = Now() - (now - TrueTime(work_.store, before.end.lsa, before.time, now));
  WalTail tail = RecoverPrimary(context.upkeep, file_, capture_, options.superseded);
  const Lsa last = capture_.logger().last_commit().lsa;
  database_.wal().Sync();  // From here on, the file is taken to have all that is logged so far.
  work_.store.BeginOffering(work_.page_cache());
  capture_.Start(std::move(tail), absent_since,
                 last != before.commit.lsa && before.commit.lsa != Lsa() ? last : Lsa());
  const bool fenced = capture_.IsFenced();
  if (!fenced) capture_.Observe(gatekeeper_.acknowledger());
  gatekeeper_.SetFenced(fenced);
  capture_.Write([](CommitLogger& logger) { logger.LogHeartbeat(Beat::kAlive); });
  upkeep_.emplace(
      context.upkeep, capture_, log_, [this] { return log_->flushed().commit; }, nullptr,
      [this] {
        if (Leads()) capture_.Write([](CommitLogger& logger) { logger.SealSegment(); });
      });
  arrears_ = neighbours_.TellArrearsBy([this] {
    const Duration backlog = capture_.Backlog(work_.store.Offered().end.lsa);
    const auto [until, since] = capture_.LastLate();
    return Arrears{backlog, backlog, {until, since}};
  });
}

// Without --sync, it switches the guard off.
std::unique_ptr<Acknowledger> PrimaryRole::MakeAcknowledger(const PrimaryOptions& options) {
  if (!options.sync) {
    GuardHost::Remove(work_.options.path);
    return nullptr;
  }
  return std::make_unique<Acknowledger>(
      work_.options.path, options.sync_timeout, log_, neighbours_.followers(),
      [&database = database_] { database.CheckStillInPlace(); }, context_.upkeep.fail, context_.progress);
}

HeldFile PrimaryRole::End() {
  arrears_.reset();
  upkeep_.reset();
  if (WalTail* const tail = capture_.Halt()) file_.held().checksums = tail->TakeChecksums();
  return file_.Release();
}

std::optional<Ending> PrimaryRole::Tend(const Orders& orders, Duration& again) {
  capture_.CheckFiles();
  if (std::optional<Ending> ending = Obey(orders, again)) return ending;
  neighbours_.NoteFresh(Now() + kFreshFor, {});
  Watch();
  return std::nullopt;
}

std::optional<Ending> PrimaryRole::Obey(const Orders& orders, Duration& again) {
  using enum Orders::Move;
  const std::shared_ptr<const Lineage> lineage = log_->flushed().lineage;
  if (orders.move == kOpen) {
    if (orders.epoch <= lineage->current().number) return std::nullopt;
    gatekeeper_.Hold({.epoch_id = lineage->current().id});
    gatekeeper_.ContinueIn(
        OpenEpoch(work_, neighbours_.node().name, orders, [&](const auto& write) { capture_.Write(write); }));
    return std::nullopt;
  }
  if (orders.epoch_id != lineage->current().id) return std::nullopt;
  if (orders.membership && *orders.membership != lineage->membership) {
    capture_.Write([&](CommitLogger& logger) { logger.LogMembership(*orders.membership); });
    // While the log is closed, the checkpoint says which group this is in.
    if (orders.membership->group != lineage->membership.group) work_.store.Checkpoint();
  }
  if (orders.move == kUnfence && gatekeeper_.fenced()) Unfence();
  if (orders.move == kFindGap && !SeesGap()) again = {};
  if (orders.move != kFence && orders.move != kStepDown && orders.move != kYield) return std::nullopt;
  if (!TryFence()) {
    again = {};
    return std::nullopt;
  }
  if (orders.move == kFence) return std::nullopt;
  return orders.move == kYield ? Yield(orders) : StepDown(orders.successor);
}

void PrimaryRole::Unfence() {
  capture_.Observe(nullptr);
  WalPublisher(database_, kTransactionPatience).SetFence(false);
  CrashPoint("unfenced");
  capture_.CatchUp();  // Or lifting the fence would count as a commit without the guard.
  capture_.Observe(gatekeeper_.acknowledger());
  gatekeeper_.SetFenced(false);
}

// It takes no lock, since the application still runs, and not every connection waits for one.
bool PrimaryRole::SeesGap() {
  std::optional<int> writer;
  for (const Instant end = Now() + kGlance;
       (writer = database_.index().Holder(WalLock::kWrite)) && Now() < end;)
    std::this_thread::sleep_for(50us);
  writer_.Exchange(writer);
  return !writer;
}

bool PrimaryRole::TryFence() {
  if (gatekeeper_.fenced()) return true;
  const std::unique_ptr<WalPublisher> publisher = WalPublisher::Try(database_, kGlance);
  writer_.Exchange(publisher ? std::nullopt
                             : std::optional(database_.index().Holder(WalLock::kWrite).value_or(0)));
  if (!publisher) return false;
  gatekeeper_.SetFenced(true);
  capture_.SetFence(*publisher, true);
  CrashPoint("fenced");
  return true;
}

Ending PrimaryRole::StepDown(const std::string& successor) {
  Ending ending = Retire([&](CommitLogger& logger) { logger.LogHeartbeat(Beat::kStepDown, successor); });
  CrashPoint("stepped-down");
  work_.journal.Note("step-down", fmt::format("{} stepped down for {}", neighbours_.node().name, successor));
  context_.news();
  // Commits that came just before get their answer.
  if (const Acknowledger* acknowledger = gatekeeper_.acknowledger())
    PollUntil(kShippingPatience, [&] { return !acknowledger->HasWaiters(); });
  return ending;
}

Ending PrimaryRole::Yield(const Orders& orders) {
  work_.journal.Note("step-down", fmt::format("{} leads epoch {}, so this node is no longer the primary",
                                              orders.successor, orders.epoch));
  return Retire([](CommitLogger&) {});
}

Ending PrimaryRole::Retire(const std::function<void(CommitLogger&)>& last_records) {
  upkeep_->Quiet();
  Commit last;
  capture_.WriteLast([&](CommitLogger& logger) {
    last_records(logger);
    last = logger.last_commit();
  });
  return {[last](const Workspace& work, HeldFile& held) {
    GiveUpEpoch(work, last);
    held.shown = last;
  }};
}

void PrimaryRole::Watch() {
  const std::string reader = work_.journal.NoteLongReader(long_reader_.Look(database_));
  std::string concern = SecondNameProblem(database_.file());
  const Lsa flushed = log_->flushed().end.lsa, moved_to = std::max(flushed, capture_.logged_to());
  const Duration backlog = capture_.Backlog(work_.store.Offered().end.lsa);
  if (commits_stall_.Stalled(moved_to, backlog > Duration(), kBacklogTolerated) ||
      flush_stall_.Stalled(flushed, flushed < log_->offered().end.lsa, kBacklogTolerated) ||
      beats_stall_.Stalled(moved_to, true, 90s)) {
    concern = fmt::format("the log has stopped growing; check the disks under {} and {}",
                          work_.options.path.native(), work_.options.data_dir.native());
  } else if (backlog > kBacklogTolerated) {
    concern = fmt::format(
        "capture is {:.0f} s behind the application, so its latest commits are on this node alone; it "
        "catches "
        "up once the application writes less",
        Seconds(backlog));
  }
  concern_.Exchange(concern.empty() ? reader : concern);
}

bool PrimaryRole::Finish() {
  gatekeeper_.Close();
  upkeep_->Quiet();
  const Lsa last = capture_.CatchUp().lsa;
  PollUntil(kShippingPatience, [&] {
    const Acknowledger* const acknowledger = gatekeeper_.acknowledger();
    return (acknowledger == nullptr || !acknowledger->HasWaiters()) &&
           std::ranges::all_of(neighbours_.followers().List(), [&](const Follower& follower) {
             return !follower.streaming || follower.flushed >= last;
           });
  });
  capture_.Rest(work_.store.folder());
  capture_.WriteLast([](CommitLogger&) {});
  for (const Follower& follower : neighbours_.followers().List()) {
    if (follower.streaming) work_.store.Hold(follower.name, follower.flushed);
  }
  work_.store.EndOffering();

  bool all_shipped = true;
  const LogState state = log_->flushed();
  const std::map<std::string, Lsa> holds = work_.store.control().holds;
  for (const Member& member : state.lineage->membership.members) {
    const auto hold = holds.find(member.name);
    if (member.name == neighbours_.node().name || (hold != holds.end() && hold->second >= state.commit.lsa))
      continue;
    Say(Level::kWarning, work_.options.name,
        fmt::format(
            "standby {} has not confirmed the commits up to {}; it gets them when this daemon is back",
            member.name, ToString(state.commit.position())));
    all_shipped = false;
  }
  return all_shipped;
}

void PrimaryRole::Show(DatabaseView& view) const {
  view.working = true;
  view.fenced = gatekeeper_.fenced();
  view.writer = writer_.Get();
}

Footing PrimaryRole::footing() const {
  const Acknowledger* const acknowledger = gatekeeper_.acknowledger();
  return {.lineage = log_->flushed().lineage,
          .primary = true,
          .leads = Leads(),
          .takes_writes = AllowsWrites(),
          .sync = acknowledger != nullptr,
          .reach = acknowledger != nullptr ? acknowledger->acknowledged() : capture_.last_captured()};
}

void PrimaryRole::Look(Glimpse& glimpse) {
  // The application may be committing to other files than those that are captured.
  if (glimpse.pass != 0 || MissingFile().empty()) capture_.Look(glimpse);
}

Outcome<EpochLsa> PrimaryRole::Head(std::uint32_t /*hops*/, Duration /*patience*/) {
  const Claim claim = gatekeeper_.claim();
  if (claim.contested)
    return std::unexpected("another node's data may be the right one; see `redoubt status`");
  if (!claim.has_asked_around) return std::unexpected("the primary is still calling its standbys");
  capture_.CatchUp();
  for (const std::string& problem : {MissingFile(), SecondNameProblem(database_.file())}) {
    if (!problem.empty()) return std::unexpected(problem);
  }
  return log_->flushed().position();
}

std::string PrimaryRole::Problem() const {
  if (std::string concern = concern_.Get(); !concern.empty()) return concern;
  const Acknowledger* const acknowledger = gatekeeper_.acknowledger();
  if (acknowledger == nullptr || behind_proxy_ ||
      Now() >= acknowledger->last_unguarded_commit() + kUnguardedRemembered)
    return {};
  return "in the last 5 minutes a connection without the guard has committed, which --sync does not cover; "
         "run every writer under --exec or `redoubt run`, load the guard into it, or put a web application "
         "behind --proxy";
}

void PrimaryRole::Describe(v1::DatabaseStatus& status) const {
  const Acknowledger* const acknowledger = gatekeeper_.acknowledger();
  status.set_writable(Leads());
  DescribeLag({.uncaptured = neighbours_.freshness().arrears.uncaptured}, status);
  status.set_lag_at_most_seconds(status.lag_seconds());
  status.set_applied_lsa(status.flushed_lsa());
  status.set_min_unapplied_lsa(status.flushed_lsa());
  status.set_commits(capture_.logged_commits());
  status.set_sync(acknowledger != nullptr);
  status.set_promise(acknowledger == nullptr ? "none" : behind_proxy_ ? "proxy" : "guard");
  if (acknowledger != nullptr) status.set_unguarded_commits(acknowledger->unguarded_commits());
  const Members standbys = gatekeeper_.claim().in_sync;
  const auto in_sync = [&](const std::string& name) {
    return std::ranges::contains(standbys, name, &Member::name);
  };
  for (v1::FollowerStatus& follower : *status.mutable_followers())
    follower.set_in_sync(follower.role() == "standby" && in_sync(follower.node()));
  for (v1::MemberStatus& member : *status.mutable_members())
    member.set_in_sync(in_sync(member.node()) || (status.sync() && member.node() == neighbours_.node().name));
}

std::string SecondNameProblem(const PosixFile& database) {
  if (database.LinkCount() <= 1) return {};
  return fmt::format(
      "{} has another name, a hard link, and commits made through that would not be replicated; remove that "
      "link, and use a symbolic one or a copy instead",
      database.path().native());
}

}  // namespace redoubt
