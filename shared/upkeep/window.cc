#include "shared/upkeep/window.h"

#include <fmt/format.h>

#include <algorithm>

#include "shared/base/text.h"
#include "shared/upkeep/keepsakes.h"

namespace redoubt {
namespace {

// Less than a role needs to get anywhere.
constexpr std::uint64_t kStartBytes = kMiB / 2;

// A file with another link frees nothing.
std::uint64_t BytesUnder(const Path& path) {
  std::error_code code;
  if (!std::filesystem::is_directory(std::filesystem::symlink_status(path, code))) {
    const std::uintmax_t bytes = std::filesystem::file_size(path, code);
    return !code && std::filesystem::hard_link_count(path, code) == 1 ? bytes : 0;
  }
  std::uint64_t bytes = 0;
  for (const std::string& name : RealFileSystem().List(path)) bytes += BytesUnder(path / name);
  return bytes;
}

RetentionFacts GatherFacts(const Workspace& work) {
  const DataFolder& folder = work.store.folder();
  RetentionFacts facts{.segments = folder.log().Segments(), .disk = work.disk.Measure()};
  if (!facts.segments.empty())
    facts.end = {facts.segments.back().byte + BytesUnder(folder.log().SegmentPath(facts.segments.back()))};
  for (const Snapshot& snapshot : folder.snapshots().List())
    facts.snapshots.push_back({snapshot, work.store.ages().Of(snapshot.end.lsa)});
  const LogState state = work.store.Summarize().log;
  facts.base = state.base;
  facts.database_bytes = state.commit.database_bytes();
  // The zeros that end the active segment are no log.
  if (work.store.log() && state.end.lsa != Lsa()) facts.end = state.end.lsa;
  return facts;
}

// Leaves out those that a restore is reading, and locks the others.
std::vector<HistoryEntry> GatherHistory(const Workspace& work, const RetentionFacts& facts,
                                        std::vector<std::unique_ptr<File>>& locks) {
  FileSystem& fs = work.store.fs();
  const Path history = work.store.folder().history();
  const bool replacement_pending = facts.snapshots.empty() || work.store.control().install_from != Lsa();
  const bool ample = facts.disk.free > facts.disk.size / 2 + NextSnapshotBytes(facts);
  std::vector<HistoryEntry> entries;
  for (const auto& [name, age] : work.store.ages().OfHistory(fs.List(history))) {
    if (ample && age < work.options.retain) continue;
    if (const Path log = DataFolder{&fs, history / name}.log().path; fs.Exists(log)) {
      auto lock = fs.TryLock(log, LockMode::kExclusive);
      if (!lock) continue;
      locks.push_back(std::move(lock));
    }
    entries.push_back({name, age, BytesUnder(history / name), replacement_pending || IsKeepsake(name)});
  }
  std::ranges::stable_sort(entries, std::greater(), &HistoryEntry::age);
  return entries;
}

void RemoveFiles(const Workspace& work, const RetentionFacts& facts, const RetentionPlan& plan) {
  const DataFolder& folder = work.store.folder();
  FileSystem& fs = work.store.fs();
  for (const std::string& name : plan.expired_history) fs.Remove(folder.history() / name);
  for (const std::string& name : plan.evicted_history) {
    fs.Remove(folder.history() / name);
    work.journal.Note("window", fmt::format("removed {} before its time, for lack of disk space",
                                            (folder.history() / name).native()));
  }
  if (plan.shortened_by != Shortening::kNone) SaveKeepsakes(work, facts, plan);
  for (const KeptSnapshot& kept : facts.snapshots) {
    if (kept.snapshot.start < plan.snapshots_from) fs.Remove(kept.snapshot.path);
  }
  for (const Lsa start : facts.segments) {
    if (start >= plan.log_from) break;
    fs.Remove(folder.log().SegmentPath(start));
    fs.SyncFolder(folder.log().path);  // A power cut must not leave a hole.
  }
}

std::string WhyShort(const Workspace& work, Shortening::Cause cause) {
  return cause == Shortening::kCap
             ? fmt::format("the log has reached --max-log-size, {}", FormatSize(work.options.max_log_size))
             : fmt::format("the disk under {} is short of space", work.options.data_dir.native());
}

void ReportWindow(const Workspace& work, const RetentionFacts& facts, const RetentionPlan& plan) {
  Ages& ages = work.store.ages();
  const auto oldest = std::ranges::find_if(
      facts.snapshots, [&](const KeptSnapshot& kept) { return kept.snapshot.start >= plan.snapshots_from; });
  const Duration reach = oldest == facts.snapshots.end() ? Duration() : oldest->age;
  Shortening shortening = ages.shortening();
  if (plan.shortened_by != Shortening::kNone) {
    // Steady pressure cuts again and again, which would push all other events out.
    if (shortening.cause != plan.shortened_by) {
      work.journal.Note("window", fmt::format("the restore window is cut to {}, as {}", FormatDuration(reach),
                                              WhyShort(work, plan.shortened_by)));
    }
    shortening = {plan.shortened_by,
                  plan.shortened_by == Shortening::kCap ? work.options.max_log_size : plan.room};
  } else if (shortening.cause != Shortening::kNone &&
             ShorteningIsOver(RetentionOf(work.options), shortening, reach, plan.room)) {
    work.journal.Note("window", fmt::format("the restore window is no longer held short, and reaches back {}",
                                            FormatDuration(reach)));
    shortening = {};
  }
  ages.SetShortening(shortening);
  work.journal.SetProblem(
      "window", shortening.cause == Shortening::kNone
                    ? ""
                    : fmt::format("restores reach back less than --retain, {}, as {}; {}, or lower --retain",
                                  FormatDuration(work.options.retain), WhyShort(work, shortening.cause),
                                  shortening.cause == Shortening::kCap ? "raise it" : "free some"));
}

void DropHolds(const Workspace& work, const RetentionPlan& plan) {
  for (const std::string& name : plan.dropped_holds) {
    work.store.ReleaseHold(name);
    const std::string why = plan.short_of_space
                                ? WhyShort(work, Shortening::kSpace)
                                : fmt::format("the log has passed {} (--max-log-size)",
                                              FormatSize(RetentionOf(work.options).held_bytes_max()));
    work.journal.Note("dropped",
                      fmt::format("{}, so the log is no longer kept for {}", why, OnOneLine(name)));
  }
}

}  // namespace

RetentionPolicy RetentionOf(const StorageOptions& options) {
  return {options.retain, options.max_log_size, options.segment_size};
}

std::uint64_t SegmentBytesFor(const StorageOptions& options, const DiskSpace& disk) {
  return disk.size == 0 ? options.segment_size
                        : std::min(options.segment_size, std::max(disk.size / 32, kMiB));
}

std::uint64_t RowCacheBytesFor(const DiskSpace& disk) {
  constexpr std::uint64_t kRowCacheBytesMax = 256 * kMiB;
  return disk.size == 0 ? kRowCacheBytesMax : std::min(kRowCacheBytesMax, disk.size / 64);
}

RetentionPlan KeepWindow(const Workspace& work, const Followers& followers, Lsa needed, bool stuck) {
  Store& store = work.store;
  RetentionFacts facts = GatherFacts(work);
  facts.stuck = stuck;
  std::vector<std::unique_ptr<File>> locks;
  facts.history = GatherHistory(work, facts, locks);
  if (!facts.segments.empty()) {
    locks.push_back(store.fs().TryLock(store.folder().log().path, LockMode::kExclusive));
    if (!locks.back()) needed = {};  // A restore is reading it.
  }
  const std::vector<Follower> streams = followers.List();
  RetentionPlan plan;
  store.WithOldestPin([&](Lsa pinned) {
    facts.holds = store.control().holds;
    for (const Follower& follower : streams) {
      const auto hold = facts.holds.find(follower.name);
      if (!follower.streaming || hold == facts.holds.end()) continue;
      hold->second = std::max(hold->second, follower.flushed);
      facts.streamed = std::min(facts.streamed, hold->second);
    }
    facts.pinned = std::min(pinned, needed);
    plan = PlanRetention(RetentionOf(work.options), facts);
    RemoveFiles(work, facts, plan);
  });
  locks.clear();
  ReportWindow(work, facts, plan);
  DropHolds(work, plan);
  store.ages().SaveIfDue();
  if (facts.disk.free >= facts.disk.reserve() + 2 * kStartBytes) work.disk.Borrow(false);
  return plan;
}

void MakeRoomForRole(const Workspace& work, const Followers& followers, bool after_failure,
                     bool file_is_refused) {
  const auto cramped = [&] {
    const DiskSpace disk = work.disk.Measure();
    return disk.size != 0 && disk.free < disk.reserve() + kStartBytes;
  };
  if (!after_failure && !cramped()) return;
  const Control control = work.store.control();
  const bool settled = control.rewind_to == Lsa() && control.install_from == Lsa();
  const bool has_file =
      IdentifyFile(work.options.path) == control.file && !file_is_refused && !work.trust().damage();
  // The checkpoint may be far behind, as it could not be written.
  const Lsa last_commit =
      cramped() ? AnalyzeLog(work.store.folder().log()).value_or(LogState()).commit.lsa : control.applied;
  const Lsa needed = !settled ? Lsa() : work.store.Summarize().is_primary ? last_commit : control.applied;
  if (cramped()) KeepWindow(work, followers, needed, settled && has_file);

  // Only a role can take the snapshot that lets a long log go.
  const RetentionFacts facts = GatherFacts(work);
  const std::uint64_t snapshot = NextSnapshotBytes(facts), reserve = facts.disk.reserve();
  work.disk.Borrow(facts.disk.free < reserve + kStartBytes + snapshot && !facts.segments.empty() &&
                   BytesBetween(facts.segments.front(), last_commit) > 2 * snapshot + kMiB);
  if (!after_failure) return;
  try {
    PendingFile probe(work.store.fs(), work.store.NewScratchPath("probe"));
    probe.Append(std::string(kStartBytes, '\0'));
  } catch (const Error&) {
    if (!cramped()) KeepWindow(work, followers, needed);  // A quota shows only in a write.
    throw;
  }
}

void RequireRoomForSnapshot(const Workspace& work) {
  const RetentionFacts facts = GatherFacts(work);
  // With none to go by, nothing tells how well the database compresses.
  if (facts.snapshots.empty()) return;
  const std::uint64_t snapshot = NextSnapshotBytes(facts);
  if (BytesBetween(facts.snapshots.back().snapshot.start, facts.end) > snapshot &&
      facts.disk.free < facts.disk.reserve() + snapshot)
    work.disk.Borrow(true);
  work.disk.RequireRoom(std::min(snapshot, facts.snapshots.back().snapshot.file_bytes));
}

}  // namespace redoubt
