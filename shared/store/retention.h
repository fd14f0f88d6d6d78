// What a data directory keeps, and when it takes a snapshot. Decisions only.
#pragma once

#include "shared/snapshot/snapshot.h"
#include "shared/store/ages.h"
#include "shared/store/sparing_disk.h"

namespace redoubt {

struct RetentionPolicy {
  Duration window{};
  std::uint64_t log_bytes_max = 0;  // 0 for no cap.
  std::uint64_t segment_bytes = 0;

  // How much log is kept for followers, beyond the window.
  std::uint64_t held_bytes_max() const { return log_bytes_max != 0 ? log_bytes_max : 10 * kGiB; }
  // No snapshot is due by age before this.
  Duration snapshot_age() const { return std::max<Duration>(window / 3, 500ms); }
};

struct KeptSnapshot {
  Snapshot snapshot;
  Duration age{};  // Of the first commit that it restores.
};

struct HistoryEntry {
  std::string name;
  Duration age{};
  std::uint64_t bytes = 0;
  bool goes_last = false;
};

struct RetentionFacts {
  Lsa end;
  Lsa base;  // The last rebase.
  std::vector<Lsa> segments;
  std::vector<KeptSnapshot> snapshots;  // Oldest first, as is `history`.
  std::vector<HistoryEntry> history;
  std::map<std::string, Lsa> holds;
  Lsa pinned = Lsa::Max();    // Needed by recovery or by work in progress, whatever the limits.
  Lsa streamed = Lsa::Max();  // Every connected follower has the log up to here.
  DiskSpace disk;
  std::uint64_t database_bytes = 0;
  bool stuck = false;  // No role can run for lack of space, and the database file is there to go on from.
};

struct RetentionPlan {
  Lsa log_from;  // Segments that start before this go.
  Lsa snapshots_from;
  std::vector<std::string> expired_history, evicted_history;  // The latter go before their time.
  std::vector<std::string> dropped_holds;
  Shortening::Cause shortened_by = Shortening::kNone;  // If a part of the window goes.
  bool short_of_space = false;
  std::uint64_t headroom = 0;  // The free space that it aims at, beyond the reserve and the next snapshot.
  std::uint64_t room = UINT64_MAX;  // What the directory may hold, then.
};

std::uint64_t NextSnapshotBytes(const RetentionFacts& facts);

// Keeps the window, and what followers hold. For the floor of free space it gives up, in this order: log that
// only followers need, history/, and the oldest part of the window. What goes last, and a connected
// follower's log, go only for the reserve and the next snapshot. The newest snapshot and its log stay unless
// the node is stuck.
RetentionPlan PlanRetention(const RetentionPolicy& policy, const RetentionFacts& facts);

// Whether a shortened window is whole again, or has gained half as much room again as when it was cut.
bool ShorteningIsOver(const RetentionPolicy& policy, Shortening shortening, Duration reach,
                      std::uint64_t room);

struct SnapshotFacts {
  std::optional<KeptSnapshot> newest;
  Commit shown;
  Lsa base;
  std::uint64_t room = UINT64_MAX;
  bool unsealed_changes = false;  // The segment of the last commit holds changes, and this node can seal it.
};

enum class SnapshotNeed {
  kNone,
  kPlain,
  kSealFirst,  // So that all the log before it can go with the snapshot before.
};

SnapshotNeed NeedForSnapshot(const RetentionPolicy& policy, const SnapshotFacts& facts);

}  // namespace redoubt
