#include "shared/store/retention.h"

#include <algorithm>

namespace redoubt {

RetentionPlan PlanRetention(const RetentionPolicy& policy, const RetentionFacts& facts) {
  if (facts.snapshots.empty() || facts.segments.empty()) return {};
  const auto segment_of = [&](Lsa lsa) {
    const auto next = std::ranges::upper_bound(facts.segments, lsa);
    return next == facts.segments.begin() ? *next : *(next - 1);
  };
  // The oldest moment of the window is restored from the last snapshot before it.
  Lsa window = facts.snapshots.front().start;
  for (const Snapshot& snapshot : facts.snapshots) {
    if (snapshot.end.time <= facts.now - policy.window) window = snapshot.start;
  }
  Lsa wanted = window;
  for (const auto& [name, lsa] : facts.holds) wanted = std::min(wanted, lsa);

  Lsa capped = facts.segments.back();
  for (auto start = facts.segments.rbegin(); start != facts.segments.rend(); ++start) {
    if (BytesBetween(*start, facts.end) <= policy.log_bytes_max) capped = *start;
  }
  RetentionPlan plan;
  plan.log_from =
      segment_of(std::min({std::max(wanted, capped), facts.snapshots.back().start, facts.pinned}));
  plan.snapshots_from =
      std::min({std::max(window, plan.log_from), facts.snapshots.back().start, facts.pinned});
  for (const auto& [name, lsa] : facts.holds) {
    if (lsa < plan.log_from && plan.log_from > facts.segments.front()) plan.dropped_holds.push_back(name);
  }
  return plan;
}

bool SnapshotIsDue(const RetentionPolicy& policy, const std::vector<Snapshot>& snapshots,
                   const Commit& commit, Lsa base, WallTime now) {
  if (snapshots.empty() || snapshots.back().start < base) return true;
  const Snapshot& last = snapshots.back();
  if (commit.lsa <= last.end.lsa) return false;
  // Redo then costs about as much as reading the snapshot, and snapshots take no more room than the log.
  constexpr std::uint64_t kSegmentsBetween = 16;
  const std::uint64_t log_between = std::min(
      std::max(commit.database_bytes(), kSegmentsBetween * policy.segment_bytes), policy.log_bytes_max / 2);
  return BytesBetween(last.end.lsa, commit.lsa) >= log_between || now - last.end.time >= policy.window / 3;
}

std::vector<std::string> ApplyRetention(Store& store, const RetentionPolicy& policy, Lsa needed) {
  const DataFolder& folder = store.folder();
  RetentionFacts facts{.now = WallNow(),
                       .end = store.RequireLog()->flushed().end.lsa,
                       .segments = folder.log().Segments(),
                       .snapshots = folder.snapshots().List()};
  const auto no_readers = store.fs().TryLock(folder.log().path, LockMode::kExclusive);
  if (!no_readers) return {};
  RetentionPlan plan;
  store.WithOldestPin([&](Lsa pinned) {
    facts.holds = store.control().holds;
    facts.pinned = std::min(pinned, needed);
    plan = PlanRetention(policy, facts);
    for (const Snapshot& snapshot : facts.snapshots) {
      if (snapshot.start < plan.snapshots_from) store.fs().Remove(snapshot.path);
    }
    for (const Lsa start : facts.segments) {
      if (start >= plan.log_from) break;
      store.fs().Remove(folder.log().SegmentPath(start));
      store.fs().SyncFolder(folder.log().path);  // A power cut must not leave a hole.
    }
  });
  for (const std::string& name : plan.dropped_holds) store.ReleaseHold(name);
  return plan.dropped_holds;
}

}  // namespace redoubt
