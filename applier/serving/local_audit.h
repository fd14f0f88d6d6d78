#pragma once

#include "applier/audit/audit_log.h"
#include "applier/changes/change_feed.h"
#include "shared/upkeep/suspicions.h"
#include "shared/upkeep/workspace.h"

namespace redoubt {

// Writes a primary's or a standby's audit log from its own log, whatever its role. Thread-safe.
class LocalAudit {
 public:
  LocalAudit(const Workspace& work, const AuditOptions& options, RowCache& cache, Suspicions& suspicions);
  ~LocalAudit();

  // Call it now and then, so that it notices a log that was opened or replaced.
  void Tend() { task_.Wake(); }

  // Empty once all commits up to there are written.
  std::string ObstacleToHaving(EpochLsa position) const;

  // Gives it a moment to write the end of the log.
  void Finish();

 private:
  void Step();
  void Open();
  void SetProblem(const std::string& problem);

  const Workspace work_;
  RowCache& cache_;
  Suspicions& suspicions_;
  AuditLog audit_;
  std::optional<ChangeFeed> feed_;
  Subscription flushes_;
  Instant retry_at_;
  Lsa stored_;
  Guarded<EpochLsa> written_to_;
  Guarded<std::string> problem_;
  std::atomic<bool> stopping_ = false;
  Task task_;
};

}  // namespace redoubt
