#pragma once

#include "shared/store/store.h"

namespace redoubt {

struct RetentionPolicy {
  Duration window{};
  std::uint64_t log_bytes_max = 0;
  std::uint64_t segment_bytes = 0;
};

struct RetentionFacts {
  WallTime now;
  Lsa end;
  std::vector<Lsa> segments;
  std::vector<Snapshot> snapshots;  // Oldest first.
  std::map<std::string, Lsa> holds;
  Lsa pinned = Lsa::Max();  // Needed by recovery or by work in progress, whatever the cap.
};

struct RetentionPlan {
  Lsa log_from;  // Segments that start before this go.
  Lsa snapshots_from;
  std::vector<std::string> dropped_holds;
};

// The window and the holds keep log until it passes the cap. The newest snapshot and its log always stay.
RetentionPlan PlanRetention(const RetentionPolicy& policy, const RetentionFacts& facts);

// Whether a database that shows `commit` is due for another snapshot.
bool SnapshotIsDue(const RetentionPolicy& policy, const std::vector<Snapshot>& snapshots,
                   const Commit& commit, Lsa base, WallTime now);

// Carries out the plan, unless a restore is reading the folder. `needed` is where recovery would start.
// Returns the holds that were dropped.
std::vector<std::string> ApplyRetention(Store& store, const RetentionPolicy& policy, Lsa needed);

}  // namespace redoubt
