#include "shared/store/retention.h"

#include <algorithm>

namespace redoubt {
namespace {

std::uint64_t Excess(std::uint64_t bytes, std::uint64_t over) { return bytes > over ? bytes - over : 0; }

class Planner {
 public:
  Planner(const RetentionPolicy& policy, const RetentionFacts& facts) : policy_(policy), facts_(facts) {
    if (facts.segments.empty()) return;
    plan_.log_from = facts.segments.front();
    if (facts.snapshots.empty()) return;
    // The oldest moment of the window is restored from the last snapshot before it.
    window_ = facts.snapshots.front().snapshot.start;
    for (const KeptSnapshot& kept : facts.snapshots) {
      if (kept.age >= policy.window) window_ = kept.snapshot.start;
    }
    needed_ = std::min(facts.snapshots.back().snapshot.start, facts.pinned);
  }

  RetentionPlan Plan() {
    Expire();
    if (policy_.log_bytes_max != 0)
      CutTo(std::min(StartOfLast(policy_.log_bytes_max), needed_), Shortening::kCap);
    if (facts_.disk.size != 0) MakeRoom();
    for (const auto& [name, lsa] : facts_.holds) {
      if (lsa < plan_.log_from && plan_.log_from > facts_.segments.front())
        plan_.dropped_holds.push_back(name);
    }
    return plan_;
  }

 private:
  Lsa SegmentOf(Lsa lsa) const {
    const auto next = std::ranges::upper_bound(facts_.segments, lsa);
    return next == facts_.segments.begin() ? Lsa() : *(next - 1);
  }

  // The oldest segment from which the log is no longer than this, or else the last.
  Lsa StartOfLast(std::uint64_t bytes) const {
    const auto start = std::ranges::find_if(
        facts_.segments, [&](Lsa each) { return BytesBetween(each, facts_.end) <= bytes; });
    return start == facts_.segments.end() ? SegmentOf(Lsa::Max()) : *start;
  }

  void CutTo(Lsa lsa, Shortening::Cause cause) {
    if (SegmentOf(lsa) <= plan_.log_from) return;
    plan_.log_from = SegmentOf(lsa);
    const bool loses_snapshot = std::ranges::any_of(facts_.snapshots, [&](const KeptSnapshot& kept) {
      return kept.snapshot.start >= std::max(plan_.snapshots_from, window_) &&
             kept.snapshot.start < plan_.log_from;
    });
    if (loses_snapshot) plan_.shortened_by = cause;
    plan_.snapshots_from = std::max(plan_.snapshots_from, plan_.log_from);
  }

  void Expire() {
    Lsa held = Lsa::Max();
    for (const auto& [name, lsa] : facts_.holds) held = std::min(held, lsa);
    // Rows are derived from any snapshot, going backwards if need be, but never across a rebase.
    Lsa source = Lsa::Max();
    for (const KeptSnapshot& kept : facts_.snapshots) {
      if (held < facts_.base && (source == Lsa::Max() || kept.snapshot.start <= held))
        source = kept.snapshot.start;
    }
    const Lsa for_window = std::min(window_, needed_), cap = StartOfLast(policy_.held_bytes_max());
    plan_.snapshots_from = std::min(for_window, std::max(source, cap));
    CutTo(std::min(plan_.snapshots_from, std::max(held, cap)), Shortening::kNone);
    for (const HistoryEntry& entry : facts_.history) {
      if (entry.age < policy_.window) continue;
      plan_.expired_history.push_back(entry.name);
      history_freed_ += entry.bytes;
    }
  }

  std::uint64_t BytesBefore(Lsa log_from, Lsa snapshots_from) const {
    std::uint64_t bytes = facts_.segments.empty() ? 0 : BytesBetween(facts_.segments.front(), log_from);
    for (const KeptSnapshot& kept : facts_.snapshots) {
      if (kept.snapshot.start < snapshots_from) bytes += kept.snapshot.file_bytes;
    }
    return bytes;
  }

  std::uint64_t FreeAfterwards() const {
    return facts_.disk.free + history_freed_ + BytesBefore(plan_.log_from, plan_.snapshots_from);
  }

  void CutUntilFree(std::uint64_t bytes, Lsa limit) {
    for (const Lsa segment : facts_.segments) {
      if (segment > limit || FreeAfterwards() >= bytes) return;
      CutTo(segment, Shortening::kSpace);
    }
  }

  void EvictUntilFree(std::uint64_t bytes, bool those_that_go_last) {
    for (const HistoryEntry& entry : facts_.history) {
      if (FreeAfterwards() >= bytes) return;
      if (entry.age >= policy_.window || entry.goes_last != those_that_go_last) continue;
      plan_.evicted_history.push_back(entry.name);
      history_freed_ += entry.bytes;
    }
  }

  void MakeRoom() {
    const DiskSpace& disk = facts_.disk;
    std::uint64_t reachable = disk.free + BytesBefore(facts_.end, Lsa::Max());
    for (const HistoryEntry& entry : facts_.history) reachable += entry.bytes;
    // Nothing is given up for a snapshot that cannot fit beside the last one anyway.
    const std::uint64_t snapshot = NextSnapshotBytes(facts_);
    const std::uint64_t last = facts_.snapshots.empty() ? 0 : facts_.snapshots.back().snapshot.file_bytes;
    const std::uint64_t essential =
        disk.reserve() + (reachable >= disk.reserve() + last + snapshot ? snapshot : 0);
    // For bursts, and a -wal as large as the database. On a disk that others have nearly filled, giving up a
    // small window would gain little, so redoubt leaves no more than it may keep.
    const std::uint64_t headroom = std::min(disk.size / 10, 4 * kGiB) +
                                   (disk.shared ? std::min(disk.size / 10, facts_.database_bytes) : 0);
    plan_.headroom = std::min(headroom, Excess(reachable, essential + last) / 2);
    floor_ = essential + plan_.headroom;
    plan_.room = Excess(reachable, floor_);
    plan_.short_of_space = FreeAfterwards() < floor_;

    const Lsa wanted = std::min(needed_, facts_.streamed);
    CutUntilFree(floor_, std::min(window_, wanted));
    EvictUntilFree(floor_, false);
    CutUntilFree(floor_, wanted);
    CutUntilFree(essential, needed_);
    EvictUntilFree(essential, true);
    if (facts_.stuck && FreeAfterwards() < disk.reserve() + snapshot) GiveUpNewestSnapshot(snapshot);
  }

  // Only a new snapshot would let the log go, and there is no room for one. Until there is one again nothing
  // can be restored, so this needs the application to be about to fail, the log to be what fills the disk, or
  // the snapshot to be out of date.
  void GiveUpNewestSnapshot(std::uint64_t snapshot) {
    const DiskSpace& disk = facts_.disk;
    const Lsa limit = SegmentOf(facts_.pinned);
    const bool pressing = disk.shared && FreeAfterwards() < disk.reserve() / 4;
    const bool to_blame = BytesBetween(plan_.log_from, limit) > disk.size / 8;
    const bool current = !facts_.snapshots.empty() && facts_.snapshots.back().age < policy_.window;
    if (current && !pressing && !to_blame) return;
    const std::uint64_t enough = disk.reserve() + 2 * snapshot + kMiB;
    if (disk.free + history_freed_ + BytesBefore(limit, limit) >= enough)
      CutUntilFree(std::max(floor_, enough), limit);
  }

  const RetentionPolicy& policy_;
  const RetentionFacts& facts_;
  Lsa window_, needed_;  // The log from here on restores the window; and from here on it stays.
  std::uint64_t floor_ = 0, history_freed_ = 0;
  RetentionPlan plan_;
};

}  // namespace

std::uint64_t NextSnapshotBytes(const RetentionFacts& facts) {
  if (facts.snapshots.empty()) return facts.database_bytes;
  const Snapshot& last = facts.snapshots.back().snapshot;
  return std::min(facts.database_bytes,
                  last.file_bytes + Excess(facts.database_bytes, last.end.database_bytes()));
}

RetentionPlan PlanRetention(const RetentionPolicy& policy, const RetentionFacts& facts) {
  return Planner(policy, facts).Plan();
}

bool ShorteningIsOver(const RetentionPolicy& policy, Shortening shortening, Duration reach,
                      std::uint64_t room) {
  if (shortening.cause == Shortening::kCap)
    room = policy.log_bytes_max == 0 ? UINT64_MAX : policy.log_bytes_max;
  return reach >= policy.window || room > shortening.room + std::max(shortening.room / 2, kMiB / 2);
}

SnapshotNeed NeedForSnapshot(const RetentionPolicy& policy, const SnapshotFacts& facts) {
  using enum SnapshotNeed;
  if (!facts.newest || facts.newest->snapshot.start < facts.base) return kPlain;
  const Snapshot& last = facts.newest->snapshot;
  const std::uint64_t logged = BytesBetween(last.end.lsa, facts.shown.lsa);
  const SnapshotNeed sealing = facts.unsealed_changes ? kSealFirst : kPlain;
  if (facts.newest->age >= policy.snapshot_age() && (logged > 0 || facts.unsealed_changes)) return sealing;

  // Redo then costs about as much as reading the snapshot, and snapshots take no more room than the log.
  constexpr std::uint64_t kSegmentsBetween = 16;
  std::uint64_t between = std::max(facts.shown.database_bytes(), kSegmentsBetween * policy.segment_bytes);
  // Log goes only up to a snapshot, so a limit needs several within it.
  if (policy.log_bytes_max != 0) between = std::min(between, policy.log_bytes_max / 2);
  between = std::min(between, std::max({facts.room / 4, last.file_bytes / 2, kMiB}));
  if (logged < between) return kNone;
  return policy.segment_bytes > between / 2 ? sealing : kPlain;
}

}  // namespace redoubt
