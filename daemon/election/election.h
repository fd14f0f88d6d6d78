#pragma once

#include <mutex>

#include "daemon/election/electable.h"
#include "daemon/election/elector.h"
#include "daemon/election/etcd_keys.h"
#include "daemon/served_database.h"

namespace redoubt {

namespace v1 {
class ElectionStatus;
}

// Connects one database's Elector to the clock, etcd, its peers and its roles. Thread-safe.
class Election {
 public:
  // It starts at the first Wake. Throws if a certificate cannot be read.
  Election(const DatabaseOptions& options, const NodeContext& node, Electable& roles);

  // The node's view has changed.
  void Wake() { task_.Wake(); }
  // The roles are not called after this.
  void Stop() { task_.Stop(); }

  v1::ElectionReport ServePoll(const v1::ElectionReport& request);
  v1::Report ServeFailover(const v1::FailoverRequest& request);

  // Returns what makes the node unhealthy, if anything does.
  std::string Describe(v1::ElectionStatus& status) const;
  ElectionSummary Summary() const;
  // Reads the record now. Throws if etcd does not answer.
  EtcdState ReadEtcd();

 private:
  struct OpenPoll {
    CallTo<method::kPoll> call;
    Instant deadline;
  };

  void Step();
  void SendPolls(const Members& peers);
  void CollectAnswers();
  void AskEtcd();
  void Fail(const Error& error);
  std::uint64_t RequireDatabaseId() const;

  const std::string database_;
  const NodeContext& node_;
  Electable& roles_;
  EtcdKeys keys_;
  std::map<std::string, OpenPoll> polls_;  // Only `task_` uses them.

  mutable std::mutex mutex_;
  Elector elector_;
  std::optional<EtcdRequest> request_;
  std::string etcd_failure_, own_failure_;

  Task task_, etcd_task_;
};

}  // namespace redoubt
