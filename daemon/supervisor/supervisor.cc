#include "daemon/supervisor/supervisor.h"

#include <fmt/format.h>

#include "daemon/supervisor/archive_start.h"
#include "daemon/supervisor/first_start.h"
#include "daemon/supervisor/home.h"
#include "primary/recovery/epoch.h"
#include "primary/recovery/log_recovery.h"
#include "primary/role/lending_role.h"
#include "primary/role/primary_role.h"
#include "primary/role/resuming_role.h"
#include "replica/standby/standby_file.h"
#include "shared/base/logging.h"
#include "shared/base/poll.h"
#include "shared/fs/access.h"
#include "shared/sqlite/wal_repair.h"
#include "shared/store/log_key.h"
#include "shared/upkeep/advice.h"
#include "shared/upkeep/window.h"

namespace redoubt {
namespace {

// Sorts right after that of a failure.
const std::string kDeposedSubject = "!deposed";

constexpr Duration kStartPatience = 3s;

// The store refuses these too, but does not know the database that the remedy must name.
std::optional<Control> ReadControlOrAdvise(const DataFolder& folder, const StorageOptions& options) {
  std::optional<Control> control = folder.ReadControlIfSound();
  const bool exists = folder.fs->Exists(folder.control_file());
  if (control || (!exists && folder.log().Segments().empty())) return control;
  throw Error(Fault::kRefused,
              fmt::format("{} is {}", Mention(folder.control_file().native()),
                          exists ? "damaged" : "missing, though there is a log"),
              fmt::format("on a primary run `redoubt adopt {}`; on a standby move the database and its data "
                          "directory away, and it is seeded again",
                          DatabaseArguments(options.path, options.data_dir, options.log_key)));
}

}  // namespace

Supervisor::Supervisor(DatabaseOptions options, const NodeContext& node, Coordinator& coordinator,
                       DatabaseHooks hooks)
    : ServedDatabase(options.name, options.path, std::move(hooks)),
      options_(std::move(options)),
      node_(node),
      coordinator_(coordinator) {}

void Supervisor::AfterTurn() {
  const auto open = open_.Get();
  if (!open) return;
  journal_.SetProblem("stranded", stranded_.Problem());
  journal_.SetProblem("log key", LogKeyProblem(open->disk()));
  if (!role_.Get()) YieldWithoutRole(steering_->BeginTurn().orders);
  if (open->audit() != nullptr) open->audit()->Tend();
  if (open->archiver() != nullptr) open->archiver()->Tend([this] { return Problem().empty(); });
}

Duration Supervisor::Tend() {
  if (!open_.Get()) Open();
  Store& store = open_.Get()->store();
  for (;;) {
    if (const auto failure = failure_.Exchange(std::nullopt)) throw Error(*failure);
    if (const Orders orders = steering_->BeginTurn().orders; orders.move == Orders::Move::kDisown)
      throw DisownCopy(store, options_, orders.leader_address);
    if (!role_.Get()) StartRole();
    if (ChangeLending()) continue;
    const Steering::Turn turn = steering_->BeginTurn();
    Duration again = Duration::max();
    if (const std::optional<Ending> ending = role_.Get()->Tend(turn.orders, again)) {
      EndRole(!ending->opens_epoch);
      superseded_ = ending->superseded;
      if (ending->sequel) ending->sequel(Work(), held_);
      if (ending->opens_epoch) OpenOrderedEpoch(turn.orders);
      continue;
    }
    // The role has stopped following by now, if it was asked to.
    if (store.Summarize().pledge != turn.orders.pledge) {
      store.KeepPledge(turn.orders.pledge);
      again = {};
    }
    // A switchover was called off, and connections that saw the fence stay read-only.
    if (steering_->EndTurn(turn) && turn.orders.move == Orders::Move::kUnfence && announced_ == "primary")
      hooks_.must_reconnect();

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
  SealedDisk disk = DataDisk(RealFileSystem(), options_.data_dir, options_.log_key);
  RequireLogKeys(disk, options_.data_dir);
  const DataFolder folder{&disk, options_.data_dir};
  std::optional<Control> control = ReadControlOrAdvise(folder, options_);
  CheckArchiveFiles(options_.archive);
  CheckArbiter(options_.failover);
  // A restore was cut short before its log was in place.
  if (control && control->restored_epoch != 0 && control->flushed == LogPoint() &&
      folder.log().Segments().empty() && folder.fs->TryLock(folder.path, LockMode::kExclusive)) {
    folder.fs->Remove(folder.snapshots().path);
    folder.fs->Remove(folder.control_file());
    control.reset();
  }
  const bool is_new = (!control || control->database_id == 0) && folder.log().Segments().empty();
  std::unique_ptr<DatabaseFile> database;
  const bool may_restore = is_new && options_.archive.in_use() && HoldsNothing(options_.path);
  const auto archive = may_restore ? ArchiveToStartFrom(options_, node_, cancellation_.Get()) : nullptr;
  if (is_new && options_.follow.empty() && !archive) database = OpenNewPrimary(options_);
  if (is_new && !database) CheckVacant(options_.path);
  if (control) RefuseCopy(*control, options_, node_);

  MakeDataDir(options_);
  const auto open = std::make_shared<OpenDatabase>(options_, node_, journal_, waker(), news_.waker(),
                                                   hooks_.progress, cancellation_.Get());
  if (database) open->store().FoundDatabase(database->identity());
  if (archive) RestoreNode(open->Work(cancellation_.Get()), options_.archive, node_, archive);
  SettleAtHome(open->store(), options_, node_, journal_);
  held_.database = std::move(database);
  steering_ = std::make_shared<Steering>(
      options_, *open, journal_, news_,
      Steering::Hooks{[this] { return role_.Get(); }, [this] { return Problem(); }, waker(), hooks_});
  open_.Exchange(open);
  coordinator_.Add(options_.name, steering_,
                   {options_.follow, options_.group, options_.group_is_needed, options_.exec_needs_all,
                    options_.failover});
}

void Supervisor::StartRole() {
  OpenDatabase& open = *open_.Get();
  cancellation_.Exchange(std::make_shared<Cancellation>());
  stopping_.ThrowIfCancelled();
  const RoleContext context =
      open.ContextForRole(cancellation_.Get(), [this](const Error& error) { Fail(error); });
  const Workspace& work = context.upkeep.work;
  if (!work.store.fs().Exists(options_.data_dir)) {
    throw Error(
        Fault::kFailed, fmt::format("{} was deleted or moved while in use", options_.data_dir.native()),
        work.store.control().owned_epoch != 0
            ? "put it back; if it is gone, make a standby the primary or, with none, restart this daemon "
              "to begin a new history"
            : "put it back; if it is gone, stop this daemon, move the database away and start it again");
  }
  MakeRoomForRole(work, open.neighbours().followers(), has_failed(), refusal_.error.has_value());
  PrimaryFile file(work, refusal_, std::move(held_));
  held_ = {};
  const bool is_primary = RecoverOwnLog(work, open.neighbours(), file);
  if (is_primary && !superseded_ && MustResume(open.store(), node_.name)) {
    role_.Exchange(std::make_shared<ResumingRole>(context));
  } else if (is_primary) {
    const std::shared_ptr<Log> log = open.store().RequireLog();
    if (open.store().control().unsure_after == Lsa()) log->SettleUpTo(log->flushed().end.lsa);
    const bool sync = RunsSync(options_.wishes(), options_.failover.in_use(),
                               open.store().Summarize().log.lineage->membership);
    role_.Exchange(std::make_shared<PrimaryRole>(
        context, PrimaryOptions{sync, options_.sync_timeout, superseded_, options_.behind_proxy},
        std::move(file)));
  } else {
    const StandbyOptions standby{options_.delay, !options_.sync, options_.archive};
    role_.Exchange(std::make_shared<StandbyRole>(context, standby, redo_failures_, file.Release()));
  }
  refusal_ = {};
  superseded_ = false;
  journal_.SetProblem(kDeposedSubject, "");
  has_run_ = true;
  news_.waker()();
}

bool Supervisor::ChangeLending() {
  if (lent_ && !lending_) {
    EndRole();
    return true;
  }
  if (lent_ || !lending_ || !role_.Get()->Leads()) return false;
  role_.Get()->Finish();
  EndRole();
  CloseFile();
  role_.Exchange(std::make_shared<LendingRole>(
      open_.Get()->ContextForRole(cancellation_.Get(), [this](const Error& error) { Fail(error); })));
  lent_ = true;
  news_.waker()();
  return true;
}

void Supervisor::Lend(bool lending) {
  lending_ = lending;
  waker()();
}

void Supervisor::EndRole(bool may_undo) {
  std::shared_ptr<Role> role = role_.Exchange(nullptr);
  if (may_undo) ++tenure_;
  if (lent_.exchange(false)) lending_ = false;
  cancellation_.Get()->Cancel();
  AwaitLastUse(role);
  if (role) held_ = role->End();
  role.reset();
  cancellation_.Exchange(std::make_shared<Cancellation>());
  failure_.Exchange(std::nullopt);  // Ending a role fails its work.
  news_.waker()();
}

void Supervisor::OpenOrderedEpoch(const Orders& orders) {
  const Workspace work = Work();
  const std::shared_ptr<Log> log = work.store.RequireLog();
  if (held_.database) held_.database->wal().Sync();
  OpenEpoch(work, node_.name, orders, [&](const auto& write) {
    CommitLogger logger(*log, node_.name, node_.address);
    write(logger);
    log->Flush();
  });
}

// The first error counts.
void Supervisor::Fail(const Error& error) {
  failure_.Update([&](std::optional<Error>& failure) {
    if (!failure) failure = error;
  });
  waker()();
}

void Supervisor::CloseFile() {
  HeldFile held = std::exchange(held_, {});
  if (open_.Get()->store().control().owned_epoch != 0)
    const PrimaryFile closing(Work(), refusal_, std::move(held));
}

ServedDatabase::Setback Supervisor::Recover(const Error& error) {
  const auto open = open_.Get();
  if (!open) return Setback::kAtStart;
  EndRole();
  try {
    if (held_.database) stranded_.Note(*held_.database);
  } catch (const Error& failure) {
    Say(Level::kWarning, options_.name, failure.what());
  }
  CloseFile();
  // After a refusal the log is sound, and followers may still want the end of it.
  if (error.fault() != Fault::kRefused) open->store().CloseLog();
  if (refusal_.error && !has_run_) {  // The daemon may exit, so it asks first.
    YieldWithoutRole(steering_->AwaitFirstWord());
    if (!refusal_.error) return Setback::kOver;
  }
  const bool is_copy = steering_->BeginTurn().orders.move == Orders::Move::kDisown;
  return has_run_ && !is_copy ? Setback::kLater : Setback::kAtStart;
}

void Supervisor::YieldWithoutRole(const Orders& orders) {
  const Workspace work = Work();
  const Store::Summary own = work.store.Summarize();
  if (orders.move != Orders::Move::kYield || !own.is_primary ||
      orders.epoch_id != own.log.lineage->current().id)
    return;
  if (announced_ == "primary") Announce("standby");
  std::string outcome = "its file refuses writes";
  try {
    // A standby's recovery keeps a file that is not its own, and builds another from the log.
    if (refusal_.error) {
      work.store.NoteFile({});
      GiveUpEpoch(work, own.log.commit);
      refusal_ = {};
      RetryNow();
      return journal_.Note(
          "step-down",
          fmt::format("{} is the primary now, so this node gives up its file and follows", orders.successor));
    }
    GuardHost::Abandon(options_.path);
    if (IdentifyFile(options_.path) != work.store.control().file)
      throw Error(Fault::kRefused, "it is not the logged file");
    DatabaseFile file(options_.path);
    WalPublisher publisher(file, 1s);
    MendAndFence(file, publisher);
  } catch (const Error& error) {
    outcome = fmt::format("its file cannot be made read-only ({}), so stop the application", error.what());
  }
  journal_.SetProblem(kDeposedSubject,
                      fmt::format("{} is the primary now; this node rejoins once it can run, and {}",
                                  orders.successor, outcome));
}

// An application started on a standby before its seed would make a database of its own.
void Supervisor::AnnounceIfReady() {
  const std::shared_ptr<Role> role = role_.Get();
  const Store& store = open_.Get()->store();
  if (store.Summarize().is_primary) {
    if (role->Leads()) Announce("primary");
  } else if (role->database() != nullptr) {
    const FileIdentity file = store.control().file;
    if (std::exchange(announced_file_, file) != file && announced_ == "standby") hooks_.must_reconnect();
    Announce("standby");
  } else if (announced_ == "primary") {
    Announce("standby");
  }
}

void Supervisor::Announce(const std::string& role) {
  if (std::exchange(announced_, role) == role) return;
  const std::uint32_t epoch = open_.Get()->store().Summarize().log.lineage->current().number;
  Say(Level::kInfo, options_.name,
      role == "primary" ? fmt::format("serving {} as the primary of epoch {}", options_.path.native(), epoch)
                        : fmt::format("serving {} as a standby", options_.path.native()));
  hooks_.role_changed(role, epoch);
}

bool Supervisor::RefusesWrites() {
  const auto open = open_.Get();
  if (const std::shared_ptr<Role> role = role_.Get()) return !role->AllowsWrites();
  if (!open) return false;
  const Store::Summary own = open->store().Summarize();
  return !own.is_primary || own.log.lineage->membership.sync;
}

bool Supervisor::Stop() {
  // A start that is nearly over gets to log what the application has committed.
  PollUntil(kStartPatience, [&] { return has_run_ || !journal_.Problems().empty(); });
  stopping_.Cancel();
  cancellation_.Get()->Cancel();
  EndTurns();

  std::shared_ptr<OpenDatabase> open = open_.Get();
  if (!open) return true;
  const bool is_primary = open->store().control().owned_epoch != 0;
  bool finished = !is_primary || !has_run_;
  if (is_primary && !role_.Get() && !refusal_.error) {
    Say(Level::kWarning, options_.name,
        "the database's latest commits may not be logged; they stay in its files, and the next start logs "
        "them");
  }
  try {
    if (const auto role = role_.Get()) finished = role->Finish();
    if (open->audit() != nullptr) open->audit()->Finish();
    open->changes().Drain();
    if (open->archiver() != nullptr) finished = open->archiver()->Finish() && finished;
  } catch (const Error& error) {
    Say(Level::kError, options_.name, error.what());
  }
  coordinator_.Remove(options_.name);
  AwaitLastUse(steering_);
  EndRole();
  CloseFile();
  open_.Exchange(nullptr);
  AwaitLastUse(open);
  return finished;
}

}  // namespace redoubt
