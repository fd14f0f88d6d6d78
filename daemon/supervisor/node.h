#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "daemon/config/settings.h"
#include "daemon/supervisor/node_keys.h"
#include "shared/cluster/coordinator.h"
#include "shared/role/served_database.h"

namespace redoubt {

// A daemon's databases behind its one gRPC port. Thread-safe, but one thread adds and removes them.
class Node {
 public:
  // Takes the port. While it is not open, callers are told to try again.
  Node(const NodeOptions& options, const NodeKeys& keys);
  ~Node();

  const NodeContext& context() const { return context_; }

  // What the daemon has besides its databases.
  struct Extras {
    Router<> routes;
    std::function<std::string()> problem = [] { return ""; };
    std::function<bool(const std::string& database)> hands_over = [](const std::string&) { return false; };
    std::function<void(v1::NodeStatus&)> describe = [](v1::NodeStatus&) {};
  };
  // Before it is opened.
  void SetExtras(Extras extras) { extras_ = std::move(extras); }

  // Says which databases there are about to be.
  void Expect(const std::vector<DatabaseOptions>& databases);
  void Add(const DatabaseOptions& options, DatabaseHooks hooks);
  // Stops them side by side, and waits.
  void Remove(const std::vector<std::string>& names);
  void SetOpen(bool open);

  bool RefusesWrites(const std::string& name) const;

  // Throws Fault::kUsage for a database that is not served.
  v1::NodeStatus Status(const v1::StatusRequest& request) const;
  // Likewise. An empty name means the only one.
  std::shared_ptr<ServedDatabase> Database(const std::string& name) const;
  std::vector<std::shared_ptr<ServedDatabase>> DatabasesWithLogs() const { return DatabasesOfKind(true); }
  std::vector<std::shared_ptr<ServedDatabase>> TableReplicas() const { return DatabasesOfKind(false); }

 private:
  class PeerChannel;
  using Databases = std::map<std::string, std::shared_ptr<ServedDatabase>>;

  void Describe(const Databases::value_type& database, bool brief, v1::DatabaseStatus& status) const;
  std::vector<std::shared_ptr<ServedDatabase>> DatabasesOfKind(bool with_logs) const;
  void TakeSamples();
  Router<> Routes();
  void Route(const std::string& path, const std::shared_ptr<Call>& call);
  std::shared_ptr<Channel> Connect(const std::string& address);
  // These two need the mutex held.
  void CheckOpen() const;
  // If `or_only`, the daemon's only database answers to any name.
  const Databases::value_type& Find(const std::string& name, bool or_only) const;

  const NodeKeys& keys_;
  const Router<> router_ = Routes();
  Extras extras_;
  NodeContext context_;
  Coordinator coordinator_{context_};
  std::atomic<bool> serves_several_ = false;
  mutable std::mutex mutex_;
  bool open_ = false;
  Databases databases_;
  std::map<std::string, std::shared_ptr<Channel>> channels_;
  std::unique_ptr<Server> server_;
  Task sampler_;
};

}  // namespace redoubt
