#include "daemon/database/supervisor.h"

#include <fmt/format.h>

#include "daemon/database/describe.h"
#include "daemon/database/first_start.h"
#include "daemon/database/running.h"
#include "daemon/database/window.h"
#include "daemon/recovery/log_recovery.h"
#include "daemon/recovery/primary_file.h"
#include "daemon/roles/epoch.h"
#include "daemon/roles/primary_role.h"
#include "daemon/roles/standby_role.h"
#include "daemon/rows/table_replica_node.h"
#include "primary/sync/guard_host.h"
#include "redoubt/v1/admin.pb.h"
#include "replica/standby_file.h"
#include "shared/base/logging.h"
#include "shared/base/poll.h"
#include "shared/base/random.h"
#include "shared/sqlite/wal_repair.h"

namespace redoubt {
namespace {

// Sorts before the journal's other subjects.
const std::string kFailureSubject = "!", kDeposedSubject = "!deposed";

constexpr Duration kStartPatience = 3s;

template <typename T>
void DestroyOnceUnshared(std::shared_ptr<T> shared) {
  PollUntil(Duration::max(), [&] { return shared.use_count() <= 1; });
}

}  // namespace

Supervisor::Supervisor(DatabaseOptions options, const NodeContext& node, DatabaseHooks hooks)
    : options_(std::move(options)),
      node_(node),
      hooks_(std::move(hooks)),
      journal_(options_.name),
      task_([this] { Step(); },
            [this](const Error& error) { journal_.SetProblem(kFailureSubject, error.what()); }) {
  task_.Wake();
}

void Supervisor::Step() {
  const std::lock_guard turn(turn_);
  const Instant start = Now();
  Duration again = retry_at_ - start;
  try {
    if (start >= retry_at_) again = TendRole();
  } catch (const Error& error) {
    HandleFailure(error, Now() - start);
    again = retry_at_ - Now();
  } catch (const std::exception& error) {
    HandleFailure({Fault::kFailed, error.what()}, Now() - start);
    again = retry_at_ - Now();
  }
  if (const auto running = running_.Get()) {
    if (!role_.Get()) WatchForSuccessor(running->site);
    if (running->election) running->election->Wake();
    if (running->audit) running->audit->Tend();
  }
  last_turn_ = Now();
  journal_.LogIfLasting(Problem());
  task_.WakeAfter(std::min(again, UntilNextSecond()));
}

Duration Supervisor::TendRole() {
  if (!running_.Get()) Open();
  Site& site = running_.Get()->site;
  for (;;) {
    if (const auto failure = site.TakeFailure()) throw Error(*failure);
    if (!role_.Get()) StartRole();
    const Intent intent = site.intent.Get();
    Duration again = Duration::max();
    if (const Sequel sequel = role_.Get()->Tend(intent, again)) {
      EndRole();
      (*sequel)();
      continue;
    }

    // The role has stopped following by now, if it was asked to.
    if (site.store.control().stood_on != intent.stand_on) {
      site.store.UpdateControl([&](Control& control) { control.stood_on = intent.stand_on; });
      again = {};
    }
    site.intent.Update(
        [&](Intent& now) { now.stood_on = now.stand_on == intent.stand_on ? intent.stand_on : 0; });

    if (backoff_ > Duration() && Now() - role_started_ >= 1s) {
      backoff_ = {};
      journal_.SetProblem(kFailureSubject, "");
    }
    AnnounceIfReady();
    return again;
  }
}

void Supervisor::Open() {
  CheckAccess(options_.path);
  if (IdentifyFile(TableReplicaMark(options_.data_dir))) {
    throw Error(Fault::kRefused, fmt::format("{} is a table replica", options_.path.native()),
                "start it with --follow, --tables and its filter");
  }
  const std::optional<Control> control = DataFolder{&RealFileSystem(), options_.data_dir}.ReadControl();
  const bool is_new = (!control || control->database_id == 0) &&
                      DataFolder{&RealFileSystem(), options_.data_dir}.log().Segments().empty();
  std::unique_ptr<DatabaseFile> database;
  if (is_new && options_.follow.empty()) database = OpenNewPrimary(options_);
  if (is_new && !options_.follow.empty()) CheckVacant(options_.path);

  MakeDataDir(options_);
  auto running = std::make_shared<Running>(*this, task_.Waker());
  if (database) {
    running->site.store.UpdateControl([&](Control& first) {
      first.file = database->identity();
      first.database_id = RandomId();
      first.owned_epoch = RandomId();
    });
    running->site.database = std::move(database);
  }
  running_.Exchange(std::move(running));
}

void Supervisor::StartRole() {
  Site& site = running_.Get()->site;
  site.RenewCancellation();
  stopping_.ThrowIfCancelled();
  MakeRoomForRole(site, backoff_ > Duration());
  if (site.state() == RoleState::kToBeStandby)
    site.Apply(RoleEvent::kAbandoned);  // The log has the last word.
  const RoleEvent event = RecoverOwnLog(site) ? RoleEvent::kOpenedHere : RoleEvent::kOpenedElsewhere;
  if (site.Apply(event) == RoleState::kActive) {
    OpenPrimaryDatabase(site);
    role_.Exchange(std::make_shared<PrimaryRole>(site));
  } else {
    role_.Exchange(std::make_shared<StandbyRole>(site));
  }
  journal_.SetProblem(kDeposedSubject, "");
  role_started_ = Now();
  has_run_ = true;
}

void Supervisor::EndRole() {
  Site& site = running_.Get()->site;
  std::shared_ptr<Role> role = role_.Exchange(nullptr);
  site.cancellation()->Cancel();
  DestroyOnceUnshared(std::move(role));
  site.RenewCancellation();
  site.TakeFailure();  // Ending a role fails its work.
}

void Supervisor::HandleFailure(const Error& error, Duration attempt) {
  if (const auto running = running_.Get()) {
    EndRole();
    Site& site = running->site;
    site.shown.reset();
    site.Self().is_primary ? ClosePrimaryDatabase(site) : site.database.reset();
    // After a refusal the log is sound, and followers may still want the end of it.
    if (error.fault() != Fault::kRefused) site.store.CloseLog();
    RememberRefusal(site, error);
    if (site.file_is_refused && !has_run_) {  // The daemon may exit, so it asks first.
      site.peers.AskAndWait(site.KnownAddresses());
      WatchForSuccessor(site);
      if (!site.file_is_refused) return;
    }
  }
  const bool first = backoff_ == Duration();
  backoff_ = std::clamp<Duration>(2 * backoff_, 50ms, 2s);
  retry_at_ = first ? Now() : Now() + backoff_ + std::min<Duration>(4 * attempt, 1min);
  if (error.fault() == Fault::kCancelled) return;
  if (!has_run_ && error.fault() != Fault::kFailed && journal_.Problems() != error.what())
    hooks_.refused(error);
  journal_.SetProblem(kFailureSubject, error.what());
}

// An application started on a standby before its seed would make a database of its own.
void Supervisor::AnnounceIfReady() {
  const std::shared_ptr<Role> role = role_.Get();
  if (const auto primary = std::dynamic_pointer_cast<PrimaryRole>(role)) {
    if (primary->writable()) Announce("primary");
  } else if (role->database() != nullptr) {
    const FileIdentity file = running_.Get()->site.database->identity();
    if (std::exchange(announced_file_, file) != file && announced_ == "standby") hooks_.file_replaced();
    Announce("standby");
  } else if (announced_ == "primary") {
    Announce("standby");
  }
}

void Supervisor::WatchForSuccessor(Site& site) {
  const Peer self = site.Self();
  if (!self.is_primary) return;
  site.peers.Ask(site.KnownAddresses(), 1s);
  for (const Sighting& sighting : site.peers.All()) {
    if (!sighting.peer || Compare(self.lineage(), sighting.peer->lineage()) != Kinship::kNewer) continue;
    if (announced_ == "primary") Announce("standby");
    if (site.file_is_refused) return RejoinWithoutFile(site, *sighting.peer);
    std::string outcome = "its file refuses writes";
    try {
      GuardHost::Abandon(options_.path);
      if (IdentifyFile(options_.path) != site.store.control().file)
        throw Error(Fault::kRefused, "it is not the logged file");
      DatabaseFile file(options_.path);
      WalPublisher publisher(file, 1s);
      MendAndFence(file, publisher);
    } catch (const Error& error) {
      outcome = fmt::format("its file cannot be made read-only ({}), so stop the application", error.what());
    }
    return journal_.SetProblem(kDeposedSubject,
                               fmt::format("{} is the primary now; this node rejoins once it can run, and {}",
                                           sighting.peer->lineage().current().primary, outcome));
  }
}

// A standby's recovery keeps a file that is not its own, and builds another from the log.
void Supervisor::RejoinWithoutFile(Site& site, const Peer& successor) {
  try {
    site.store.UpdateControl([](Control& control) { control.file = {}; });
    GiveUpEpoch(site, site.Self().log.commit);
  } catch (const Error& error) {
    return journal_.SetProblem(kDeposedSubject, error.what());
  }
  site.file_is_refused = false;
  site.refusal.reset();
  site.Apply(RoleEvent::kLaterEpochMet);
  retry_at_ = Now();
  task_.Wake();
  journal_.Note("step-down", fmt::format("{} is the primary now, so this node gives up its file and follows",
                                         successor.lineage().current().primary));
}

bool Supervisor::RefusesWrites() {
  const auto running = running_.Get();
  if (const auto primary = std::dynamic_pointer_cast<PrimaryRole>(role_.Get())) return !primary->writable();
  return running &&
         (running->site.state() != RoleState::kActive || running->site.Self().lineage().membership.sync);
}

void Supervisor::Announce(const std::string& role) {
  if (std::exchange(announced_, role) == role) return;
  const std::uint32_t epoch = running_.Get()->site.Self().lineage().current().number;
  Say(Level::kInfo, options_.name,
      role == "primary" ? fmt::format("serving {} as the primary of epoch {}", options_.path.native(), epoch)
                        : fmt::format("serving {} as a standby", options_.path.native()));
  hooks_.role_changed(role, epoch);
}

std::string Supervisor::Problem() const {
  if (std::string problem = journal_.Problems(); !problem.empty()) return problem;
  const auto role = role_.Get();
  if (!role) return has_run_ ? "the node is changing its role" : "the node is starting";
  if (std::string missing = role->MissingFile(); !missing.empty()) return missing;
  if (const auto running = running_.Get(); running && running->election) {
    v1::ElectionStatus unused;
    if (std::string problem = running->election->Describe(unused); !problem.empty()) return problem;
  }
  return role->Problem();
}

void Supervisor::Describe(v1::DatabaseStatus& status) {
  status.set_path(options_.path);
  journal_.Describe(status);
  std::string problem = Problem();
  if (problem.empty() && status.activity().empty() && Now() - last_turn_.load() > 45s) {
    problem = "the daemon has stopped making progress on this database; check its disks";
  }
  if (const auto running = running_.Get()) {
    Site& site = running->site;
    try {
      const Peer self = site.Self();
      if (has_run_) status.set_role(self.is_primary ? "primary" : "standby");
      if (has_run_) status.set_state(std::string(NameOf(site.state())));
      if (running->election) running->election->Describe(*status.mutable_election());
      // Whatever keeps a standby from running also keeps it out of contact.
      if (!self.is_primary)
        status.set_lag_seconds(Seconds(std::max(Now() - site.fresh_until.load() + kFreshFor, Duration(1))));
      DescribeSite(site, self, status);
      if (const auto role = role_.Get()) role->Describe(status);
    } catch (const Error& error) {
      if (problem.empty()) problem = error.what();
    }
  }
  status.set_healthy(problem.empty());
  status.set_problem(problem);
}

std::shared_ptr<Role> Supervisor::RequireRole() const {
  if (auto role = role_.Get()) return role;
  throw Error(Fault::kUnreachable, fmt::format("{} is not ready: {}", node_.name, Problem()));
}

bool Supervisor::Stop() {
  // A start that is nearly over gets to log what the application has committed.
  PollUntil(kStartPatience, [&] { return has_run_ || !journal_.Problems().empty(); });
  stopping_.Cancel();
  if (const auto running = running_.Get()) running->site.cancellation()->Cancel();
  task_.Stop();

  std::unique_lock turn(turn_);
  std::shared_ptr<Running> running = running_.Get();
  if (!running) return true;
  const bool is_primary = running->site.store.control().owned_epoch != 0;
  bool finished = !is_primary || !has_run_;
  if (is_primary && !role_.Get() && !running->site.file_is_refused) {
    Say(Level::kWarning, options_.name,
        "the database's latest commits may not be logged; they stay in its files, and the next start logs "
        "them");
  }
  try {
    if (const auto role = role_.Get()) finished = role->Finish();
    if (running->audit) running->audit->Finish();
    running->site.changes.Drain();
  } catch (const Error& error) {
    Say(Level::kError, options_.name, error.what());
  }
  if (running->election) running->election->Stop();
  EndRole();
  if (is_primary) ClosePrimaryDatabase(running->site);
  running_.Exchange(nullptr);
  turn.unlock();
  DestroyOnceUnshared(std::move(running));
  return finished;
}

std::shared_ptr<ServedDatabase> ServeDatabase(const DatabaseOptions& options, const NodeContext& node,
                                              DatabaseHooks hooks) {
  if (options.tables) return ServeTableReplica(options, node, std::move(hooks));
  return std::make_shared<Supervisor>(options, node, std::move(hooks));
}

}  // namespace redoubt
