#include "replica/tables/table_replica_node.h"

#include <fmt/format.h>

#include <ranges>

#include "applier/audit/audit_log.h"
#include "applier/rows/text.h"
#include "applier/table/table_applier.h"
#include "redoubt/v1/admin.pb.h"
#include "replica/tables/change_receiver.h"
#include "replica/tables/left_behind.h"
#include "shared/base/logging.h"
#include "shared/base/poll.h"
#include "shared/fs/access.h"
#include "shared/role/commands.h"
#include "shared/role/describe.h"
#include "shared/store/log_key.h"

namespace redoubt {
namespace {

// The replica's files, and the streams that feed them.
struct OpenReplica {
  OpenReplica(const TableReplicaOptions& options, const NodeContext& node, const ErrorHandler& refused,
              Journal& journal)
      : disk(DataDisk(RealFileSystem(), options.data_dir, options.log_key)),
        tables(options.path, options.name) {
    FileSystem& fs = RealFileSystem();
    RequireLogKeys(disk, options.data_dir);
    fs.MakeFolder(options.data_dir);
    WriteFileAtomically(fs, TableReplicaMark(options.data_dir), "");
    ApplyLogKey(disk, options.data_dir, IgnoreProgress);
    binding.emplace(journal, disk, options.data_dir);
    if (!options.audit.folder.empty()) audit.emplace(fs, options.audit, options.name);

    ChangeReceiver::Options receiving{
        {options.name, node.name, node.address}, options.follow, node.connect, options.filter};
    receiving.filter.exclude.tables.insert(kOwnTablePattern);  // The source may be a replica too.
    receiving.refused = refused;
    receiving.note = [&journal](const std::string& text) { journal.Note("tables", text); };
    receiving.outdated = [this] { return tables.TablesToReload(); };
    receiving.lags = &journal.lags();
    receiver.emplace(tables, receiving);
    if (!audit) return;
    receiving.for_audit = true;
    receiving.pace = 50ms;
    receiving.note = nullptr;
    receiving.lags = nullptr;
    receiving.outdated = nullptr;
    receiving.refused = [](const Error&) {};  // The same filter is refused once.
    audit_receiver.emplace(*audit, receiving);
  }
  ~OpenReplica() { tables.Interrupt(); }

  SealedDisk disk;
  TableApplier tables;
  std::optional<Journal::Binding> binding;
  std::optional<AuditLog> audit;
  std::optional<ChangeReceiver> receiver, audit_receiver;
};

class TableReplicaNode : public ServedDatabase {
 public:
  TableReplicaNode(TableReplicaOptions options, const NodeContext& node, DatabaseHooks hooks)
      : ServedDatabase(options.name, options.path, std::move(hooks)),
        options_(std::move(options)),
        node_(node) {}

  bool RefusesWrites() override { return false; }

  std::vector<std::string> KnownAddresses() const override {
    const auto open = open_.Get();
    std::vector<std::string> known = open ? open->receiver->state().members : std::vector<std::string>();
    known.push_back(options_.follow);
    return known;
  }

  bool Stop() override {
    stopping_.Cancel();
    EndTurns();
    AwaitLastUse(open_.Exchange(nullptr));
    return true;
  }

 private:
  void DescribeOwn(bool brief, v1::DatabaseStatus& status) override {
    constexpr std::size_t kTablesNamed = 100;
    const auto open = open_.Get();
    if (!open) return;

    const ChangeReceiver::State state = open->receiver->state();
    status.set_role("replica");
    status.set_state("standby");
    status.set_epoch(state.applied.epoch);
    status.set_upstream(state.source);
    status.set_connected(state.connected);
    if (state.applied.lsa != Lsa()) {
      for (std::string* lsa :
           {status.mutable_flushed_lsa(), status.mutable_applied_lsa(), status.mutable_min_unapplied_lsa()})
        *lsa = ToString(state.applied);
    }
    // While it is applying, it is not listening, and what it is applying is older than all the rest.
    const WallTime now = WallNow() + state.currency.clock_offset();
    const Currency::Missing missing = state.currency.Judge(state.source_has_more || !state.connected, Now());
    const Duration unapplied = state.oldest_unapplied ? std::max(now - *state.oldest_unapplied, 1us) : 0us;
    const Duration unreceived = std::max(missing.likely, state.silence);
    DescribeLag(
        {.uncaptured = missing.uncaptured,
         .unshipped = state.connected && state.oldest_unapplied ? 0us : unreceived,
         .unapplied = std::max(unapplied, state.currency.lateness().AgeAfter(state.applied.lsa, Now())),
         .unapplied_bytes = BytesBetween(state.applied.lsa, state.end)},
        status);
    status.set_lag_at_most_seconds(std::max(status.lag_seconds(), Seconds(missing.at_most)) +
                                   Seconds(state.currency.doubt()));

    const ApplyInfo info = open->tables.info();
    status.set_commits(info.commits);
    DescribeDisk(options_.path, options_.data_dir, brief, *status.mutable_storage());
    if (brief) return;
    v1::TableApplyStatus& apply = *status.mutable_table_apply();
    apply.set_inserts(info.inserts);
    apply.set_updates(info.updates);
    apply.set_deletes(info.deletes);
    apply.set_schema_changes(info.schema_changes);
    apply.set_commits(info.commits);
    apply.set_failures(info.failures);
    apply.set_commit_time(info.commit_time);
    apply.set_apply_time(info.apply_time);
    for (const std::string& table : info.tables | std::views::take(kTablesNamed))
      apply.add_tables(EscapeInvalid(table));
    for (const std::string& text : info.left_out | std::views::take(kTablesNamed))
      apply.add_left_out(OnOneLine(text));
    const std::vector<std::string> withheld = state.kept_back->verdicts.Reports();
    for (const std::string& text : withheld | std::views::take(kTablesNamed)) apply.add_withheld(text);
    const LeftBehind left = LeftBehindIn(*open);
    for (const std::string& text : left.remarks | std::views::take(kTablesNamed)) apply.add_left_behind(text);
  }

  void Dispatch(const AdmittedCall& admitted) override {
    if (router_.Serve(admitted)) return;
    throw Error(
        Fault::kRefused,
        fmt::format("{} is a table replica, which has no log to serve and is never promoted", node_.name),
        "use a primary or a standby");
  }

  Router<> Routes() {
    Router<> router;
    router.Run(method::kReload,
               [this](const v1::ReloadRequest& request, Call& call) { Reload(request.table(), call); });
    router.Run(method::kVerify, [this](const v1::VerifyRequest&, Call& call) { Verify(call); });
    return router;
  }

  Duration Tend() override {
    if (!open_.Get()) Open();
    const EpochLsa position = open_.Get()->tables.info().position;
    if (position.lsa == Lsa()) return 50ms;
    if (!std::exchange(announced_, true)) hooks_.role_changed("replica", position.epoch);
    return Duration::max();
  }

  Setback Recover(const Error& /*error*/) override {
    return open_.Get() ? Setback::kLater : Setback::kAtStart;
  }

  void Open() {
    CheckAccess(options_.path);
    if (IdentifyFile(DataFolder{nullptr, options_.data_dir}.control_file())) {
      throw Error(Fault::kRefused,
                  fmt::format("{} belongs to a primary or a standby", options_.data_dir.native()),
                  "leave out --tables, or give the replica a path of its own");
    }
    open_.Exchange(std::make_shared<OpenReplica>(options_, node_, hooks_.refused, journal_));
    Say(Level::kInfo, options_.name, fmt::format("serving {} as a table replica", options_.path.native()));
  }

  LeftBehind LeftBehindIn(const OpenReplica& open) const {
    const auto kept_back = open.receiver->state().kept_back;
    return FindLeftBehind(options_.path, kept_back->released, kept_back->verdicts);
  }

  std::string OwnProblem() const override {
    const auto open = open_.Get();
    if (!open) return "the node is starting";
    if (std::string problem = open->tables.Problem(); !problem.empty()) return problem;
    if (std::string problem = open->receiver->state().problem; !problem.empty()) return problem;
    if (std::string problem = LeftBehindIn(*open).problem; !problem.empty() || !open->audit) return problem;
    const std::string problem = open->audit_receiver->state().problem;
    return problem.empty() ? open->audit->Problem() : "the audit log is not current: " + problem;
  }

  std::shared_ptr<OpenReplica> Require() const {
    if (auto open = open_.Get()) return open;
    throw Error(Fault::kUnreachable, Problem());
  }

  Outcome<EpochLsa> Head(Duration patience) override {
    const auto open = open_.Get();
    if (!open) return std::unexpected(Problem());
    const ChangeReceiver::State state = open->receiver->state();
    if (!state.connected) return std::unexpected(state.problem);
    return AskForHead(*node_.connect(state.source), options_.name, state.database_id, 0, patience);
  }

  std::string ObstacleToShowing(EpochLsa target) override {
    const auto open = open_.Get();
    if (!open) return Problem();
    if (const std::string problem = open->tables.MissingFile(); !problem.empty())
      throw Error(Fault::kFailed, problem);
    if (std::string problem = open->tables.Problem(); !problem.empty()) return problem;
    for (const auto* receiver : {&open->receiver, &open->audit_receiver}) {
      if (!*receiver) continue;
      ChangeReceiver::State state = (*receiver)->state();
      if (!state.problem.empty()) return state.problem;
      if (state.lineage->current().number >= target.epoch) RequireInHistory(*state.lineage, target);
      if (state.lineage->epochs.empty() || state.applied.epoch < target.epoch ||
          state.applied.lsa < target.lsa)
        return NotShownYet(target);
    }
    return {};
  }

  void Verify(Call& call) const {
    const std::string result =
        Connection(options_.path, SQLITE_OPEN_READONLY).QueryText("PRAGMA quick_check(1)");
    if (result != "ok")
      throw Error(Fault::kDamaged, result, "stop the daemon and remove the file, and it is copied again");
    Tell(call, "SQLite finds the file sound; a table replica has no log or snapshots to check");
  }

  void Reload(const std::string& table, Call& call) {
    const auto open = Require();
    const std::set<std::string> patterns = TableFilter::Read({.include = {table}}).include.tables;

    std::future<void> done = open->receiver->Reload(patterns);
    while (done.wait_for(100ms) != std::future_status::ready) {
      if (call.Ended()) throw Error(Fault::kCancelled, "the reload was interrupted");
    }
    done.get();
    journal_.Note("reload", fmt::format("copied {} again", table));
    Tell(call, fmt::format("copied {} again", table));
  }

  const TableReplicaOptions options_;
  const NodeContext& node_;
  const Router<> router_ = Routes();
  bool announced_ = false;
  Guarded<std::shared_ptr<OpenReplica>> open_;
};

}  // namespace

std::shared_ptr<ServedDatabase> ServeTableReplica(const TableReplicaOptions& options, const NodeContext& node,
                                                  DatabaseHooks hooks) {
  return std::make_shared<TableReplicaNode>(options, node, std::move(hooks));
}

}  // namespace redoubt
