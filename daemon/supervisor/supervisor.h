#pragma once

#include "daemon/supervisor/steering.h"
#include "primary/recovery/primary_file.h"
#include "replica/standby/standby_role.h"
#include "shared/cluster/coordinator.h"
#include "shared/role/served_database.h"
#include "shared/sqlite/stranded_connections.h"

namespace redoubt {

// Runs a primary or a standby: it starts the role that the data directory calls for, gives it its group's
// orders, and starts one again whenever that ends or fails.
class Supervisor : public ServedDatabase {
 public:
  Supervisor(DatabaseOptions options, const NodeContext& node, Coordinator& coordinator, DatabaseHooks hooks);

  bool RefusesWrites() override;
  bool Stop() override;
  Footing footing() const override;
  void Look(Glimpse& glimpse) override;
  std::vector<std::string> KnownAddresses() const override;
  void Lend(bool lending) override;
  bool IsLent() const override { return lent_; }
  bool HasLog() const override { return true; }

 private:
  // supervisor.cc: the turns.
  Duration Tend() override;
  Setback Recover(const Error& error) override;
  void AfterTurn() override;
  void Open();
  void StartRole();
  void EndRole(bool may_undo = true);
  // True if it has ended the role, so that the next one can take the file, or leave it.
  bool ChangeLending();
  void OpenOrderedEpoch(const Orders& orders);
  void Fail(const Error& error);
  void CloseFile();
  // For a primary that cannot run, and so cannot yield in the usual way.
  void YieldWithoutRole(const Orders& orders);
  void AnnounceIfReady();
  void Announce(const std::string& role);
  Workspace Work() const { return open_.Get()->Work(cancellation_.Get()); }

  // supervisor_calls.cc: answering peers and commands.
  std::string OwnProblem() const override;
  void DescribeOwn(bool brief, v1::DatabaseStatus& status) override;
  Outcome<EpochLsa> Head(Duration patience) override;
  std::string ObstacleToShowing(EpochLsa target) override;
  std::string ObstacleToArchiving(EpochLsa target) override;
  void Dispatch(const AdmittedCall& admitted) override;
  std::string NotReady() const;
  std::shared_ptr<Role> RequireRole() const;
  Router<OpenDatabase> Routes();
  void RoutePeers(Router<OpenDatabase>& router);
  void RouteCommands(Router<OpenDatabase>& router);
  void ServePromote(const v1::PromoteRequest& request, Call& call);
  void ServeForget(const std::string& name, Call& call);

  const DatabaseOptions options_;
  const NodeContext& node_;
  Coordinator& coordinator_;
  const Router<OpenDatabase> router_ = Routes();
  NewsLine news_;

  Guarded<std::shared_ptr<OpenDatabase>> open_;
  Guarded<std::shared_ptr<Role>> role_;
  Guarded<std::shared_ptr<Cancellation>> cancellation_{std::make_shared<Cancellation>()};  // The role's.
  Guarded<std::optional<Error>> failure_;
  std::atomic<bool> has_run_ = false;
  std::atomic<std::uint64_t> tenure_ = 1;             // As in Footing.
  std::atomic<bool> lending_ = false, lent_ = false;  // What is asked for, and what is so.

  // The rest belongs to its turns, and after that to Stop.
  std::shared_ptr<Steering> steering_;
  HeldFile held_;  // Between two roles.
  FileRefusal refusal_;
  bool superseded_ = false;  // As in Ending.
  StrandedConnections stranded_;
  RedoFailures redo_failures_;
  std::string announced_;
  FileIdentity announced_file_;
};

}  // namespace redoubt
