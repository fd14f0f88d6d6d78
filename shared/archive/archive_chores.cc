// What the writer does behind the end of the archive: snapshots, gaps, joins and retention.
#include <ranges>

#include "shared/archive/archive_reader.h"
#include "shared/archive/archive_writer.h"
#include "shared/archive/plans.h"
#include "shared/base/compression.h"
#include "shared/base/crash_point.h"
#include "shared/base/outcome.h"

namespace redoubt {

ArchivedSnapshot ArchiveWriter::Describe(const Snapshot& snapshot) const {
  const auto lineage = log_->settled().lineage;
  const auto epoch = std::ranges::find(lineage->epochs, snapshot.end.epoch, &Epoch::number);
  if (epoch == lineage->epochs.end())
    throw Error(Fault::kNotKept,
                fmt::format("the log has forgotten the epoch of {}", snapshot.path.native()));
  return {.end = snapshot.end.lsa,
          .start = snapshot.start,
          .segment = log_->folder().SegmentOf(snapshot.start),
          .epoch = epoch->number,
          .epoch_id = epoch->id,
          .time = snapshot.end.time,
          .bytes = snapshot.file_bytes,
          .tag = Checksum(EncodeSnapshotHeader(snapshot), store_.Summarize().incarnation)};
}

void ArchiveWriter::UploadSnapshot(const Snapshot& snapshot, const ArchivedSnapshot& described,
                                   const Progress& progress) {
  FileSystem& fs = store_.fs();
  const auto file = fs.Open(snapshot.path, OpenMode::kRead);
  CheckSnapshot(fs, snapshot.path, progress);
  const auto upload = [&](std::uint64_t part, const auto& content) {
    std::unique_lock lock(mutex_);
    if (catalog_.sizes.contains(described.PartName(part))) return;
    lock.unlock();
    Record(archive_->Put(described.PartName(part), content()));
  };
  for (std::uint64_t part = 1; part < described.parts(); ++part) {
    upload(part, [&] { return ReadBytes(*file, (part - 1) * kArchivedPieceBytes, kArchivedPieceBytes); });
    CrashPoint("archive-part-stored");
    progress("archiving a snapshot", std::min(part * kArchivedPieceBytes, described.bytes), described.bytes);
  }
  upload(0, [&] {
    SnapshotCover cover{.file_mode = store_.control().file_mode,
                        .header = ReadBytes(*file, 0, kSnapshotHeaderBytes)};
    if (const Path path = store_.folder().tables_file(); fs.Exists(path)) {
      const auto tables = fs.Open(path, OpenMode::kRead);
      cover.tables = ReadBytes(*tables, 0, tables->Size());
    }
    return cover.Encode();
  });
  CrashPoint("archive-snapshot-stored");
}

bool ArchiveWriter::Complete(const Progress& progress) {
  std::vector<Stretch> stretches = Stretches();
  if (stretches.empty() || standing().conflict != Conflict::kNone) return false;
  const auto reckon = [&] {
    stretches = Stretches();
    const auto lineage = log_->settled().lineage;
    const std::lock_guard lock(mutex_);
    Reckon(*lineage);
  };
  for (const auto& [before, after] : stretches | std::views::pairwise) UploadRange(before.to(), after.from());
  reckon();

  const std::vector<Snapshot> own = store_.folder().snapshots().List();
  const Lsa reach = stretches.back().to();
  for (const Snapshot& snapshot : own | std::views::reverse) {
    const Stretch& last = stretches.back();
    if (snapshot.end.lsa > reach) continue;
    const Store::Pin pin = store_.PinLog(snapshot.start);
    if (!store_.fs().Exists(snapshot.path)) continue;
    // Inspections report what is damaged here, and have another snapshot taken.
    std::ignore = LossIn([&] {
      const ArchivedSnapshot described = Describe(snapshot);
      std::unique_lock lock(mutex_);
      const bool was_there = catalog_.snapshots.contains(described) || to_replace_.contains(described);
      lock.unlock();
      const bool is_news = last.snapshots.empty() || last.snapshots.back().end < described.end;
      if (std::ranges::contains(last.snapshots, described) || !(was_there || is_news) ||
          !UploadRange(described.segment, last.from()))
        return;
      UploadSnapshot(snapshot, described, progress);
      reckon();
    });
  }
  const bool all_in_reach = own.empty() || own.back().end.lsa <= reach;
  if (all_in_reach) to_replace_.clear();
  return all_in_reach;
}

void ArchiveWriter::Remove(const std::vector<std::string>& names) {
  if (names.empty()) return;
  archive_->Remove(names);
  const auto lineage = log_->settled().lineage;
  const std::lock_guard lock(mutex_);
  for (const std::string& name : names) {
    catalog_.Remove(name);
    distrusted_.erase(name);
  }
  Reckon(*lineage);
}

void ArchiveWriter::Join() {
  if (standing().conflict != Conflict::kNone) return;
  for (const std::vector<LogObject>& run : PlanJoins(Stretches())) {
    if (UploadRange(run.front().from.lsa, run.back().to.lsa)) CrashPoint("archive-joined");
  }
  const LogState flushed = log_->flushed();
  std::unique_lock lock(mutex_);
  const std::vector<Stretch> stretches = Trace(catalog_, *flushed.lineage);
  std::vector<LogObject> unused = UnusedLog(catalog_, stretches);
  Catalog damaged;
  for (const std::string& name : distrusted_) {
    if (!catalog_.sizes.contains(name)) damaged.Add({name});
  }
  lock.unlock();

  for (const LogObject& object : damaged.logs | std::views::values) unused.push_back(object);
  std::vector<std::string> names;
  for (const LogObject& object : unused) {
    if (IsReplaced(object, stretches) && IsPartOf(object, log_->folder(), flushed).value_or(false))
      names.push_back(object.Name());
  }
  Remove(names);
}

bool ArchiveWriter::IsBeingRead() {
  std::unique_lock lock(mutex_);
  const std::set<std::string> marks = catalog_.readers;
  lock.unlock();
  std::erase_if(readers_, [&](const auto& entry) { return !marks.contains(entry.first); });
  std::vector<std::string> stale;
  for (const std::string& name : marks) {
    if (Now() - readers_.try_emplace(name, Now()).first->second > ReaderMark::kLife) stale.push_back(name);
  }
  Remove(stale);
  return stale.size() < marks.size();
}

void ArchiveWriter::Prune(const std::function<bool(Lsa)>& is_old) {
  if (standing().conflict != Conflict::kNone || IsBeingRead()) return;
  const std::vector<Stretch> stretches = Stretches();
  std::unique_lock lock(mutex_);
  const std::vector<std::string> names = PlanPruning(catalog_, stretches, is_old);
  lock.unlock();
  if (names.empty()) return;
  // Without its first object, a snapshot is offered to no one.
  Remove({names.front()});
  CrashPoint("archive-pruning");
  Remove({names.begin() + 1, names.end()});
}

}  // namespace redoubt
