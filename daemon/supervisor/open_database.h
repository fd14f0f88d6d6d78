#pragma once

#include "applier/serving/change_service.h"
#include "applier/serving/local_audit.h"
#include "daemon/config/options.h"
#include "primary/archiving/archiver.h"
#include "shared/fs/sealed_disk.h"
#include "shared/role/describe.h"
#include "shared/role/role.h"

namespace redoubt {

// What a primary or a standby keeps across its roles, from when its data directory is opened until the stop.
// Thread-safe.
class OpenDatabase {
 public:
  // `wake` asks the supervisor for a turn, `news` tells the group, and `progress` the proxy. Throws
  // Fault::kRefused if another process has the data directory. `cancellation` interrupts the encrypting of
  // its files.
  OpenDatabase(const DatabaseOptions& options, const NodeContext& node, Journal& journal, Waker wake,
               Waker news, Waker progress, std::shared_ptr<Cancellation> cancellation);

  Store& store() { return store_; }
  const SealedDisk& disk() const { return sealed_disk_; }
  Neighbours& neighbours() { return neighbours_; }
  Suspicions& suspicions() { return suspicions_; }
  ChangeService& changes() { return changes_; }
  // Null unless it keeps an audit log.
  LocalAudit* audit() { return audit_ ? &*audit_ : nullptr; }
  // Null unless it has an archive.
  Archiver* archiver() { return archiver_ ? &*archiver_ : nullptr; }

  // For work that ends with `cancellation`.
  Workspace Work(std::shared_ptr<Cancellation> cancellation);
  RoleContext ContextForRole(std::shared_ptr<Cancellation> cancellation, ErrorHandler fail);

  // The parts of a status that are the same in every role: the log, members, followers and storage.
  void Describe(const Peer& self, bool brief, v1::DatabaseStatus& status);

 private:
  void DescribeFollowers(const Peer& self, v1::DatabaseStatus& status);

  const DatabaseOptions& options_;
  Journal& journal_;
  const Waker wake_, news_, progress_;
  const Instant started_ = Now();
  SparingDisk disk_;
  SealedDisk sealed_disk_;
  Store store_;
  std::optional<Journal::Binding> binding_;
  const CommitAges commit_ages_{store_};
  Suspicions suspicions_;
  Neighbours neighbours_;
  ChangeService changes_;
  std::optional<LocalAudit> audit_;
  std::optional<Archiver> archiver_;
};

}  // namespace redoubt
