#pragma once

#include "daemon/database/site.h"
#include "daemon/roles/role.h"

namespace redoubt {

class Election;

// Runs a primary or a standby: it starts the role that the data directory calls for, and starts one again
// whenever that ends or fails.
class Supervisor : public ServedDatabase {
 public:
  Supervisor(DatabaseOptions options, const NodeContext& node, DatabaseHooks hooks);

  void Describe(v1::DatabaseStatus& status) override;
  void Serve(const AdmittedCall& admitted) override;
  bool RefusesWrites() override;
  bool Stop() override;

 private:
  // What exists from when the data directory is open until the stop.
  struct Running;

  void Step();
  void Open();
  void StartRole();
  void EndRole();
  Duration TendRole();
  void HandleFailure(const Error& error, Duration attempt);
  void Announce(const std::string& role);
  void AnnounceIfReady();
  // For a primary that cannot run, and so cannot yield in the usual way.
  void WatchForSuccessor(Site& site);
  void RejoinWithoutFile(Site& site, const Peer& successor);
  std::string Problem() const;

  std::shared_ptr<Role> RequireRole() const;
  Router<Running> Routes();
  void RoutePeers(Router<Running>& router);
  void RouteCommands(Router<Running>& router);
  Election& RequireElection(Running& running) const;
  v1::HeadReply ServeHead(Site& site, const v1::HeadRequest& asked);
  void ServeStepDown(Site& site, const v1::StepDownRequest& asked, Call& call);
  void ServeForget(Site& site, const std::string& name, Call& call);

  const DatabaseOptions options_;
  const NodeContext& node_;
  const DatabaseHooks hooks_;
  const Router<Running> router_ = Routes();
  Journal journal_;
  Cancellation stopping_;

  Guarded<std::shared_ptr<Running>> running_;
  Guarded<std::shared_ptr<Role>> role_;
  std::atomic<bool> has_run_ = false;
  std::atomic<Instant> last_turn_ = Now();
  std::mutex promotion_mutex_;

  std::mutex turn_;  // Held for each step, and for commands that change the role. It guards the rest.
  Instant role_started_, retry_at_;
  Duration backoff_{};
  std::string announced_;
  FileIdentity announced_file_;

  Task task_;
};

}  // namespace redoubt
