#include "shared/upkeep/inspection.h"

#include <fmt/format.h>

#include <algorithm>

namespace redoubt {
namespace {

std::string NameDamagedPages(const Workspace& work, LiveDatabase& database, const Progress& progress) {
  const DataFolder& folder = work.store.folder();
  PageChecksums found;
  const ScanResult scan = ScanEachPage(database, folder.log(), "finding the damaged pages", progress, found);
  const PageChecksums logged = folder.ChecksumsAt(scan.end, progress);
  const std::vector<PageNumber> pages = DifferingPages(logged, found);
  return fmt::format("{} differs from its log{}", work.options.path.native(),
                     logged.empty() || pages.empty() ? "" : " in " + NamePages(pages));
}

}  // namespace

std::vector<std::string> Findings::Errors() const {
  std::vector<std::string> errors;
  if (!database.empty()) errors.push_back(database);
  for (const DamagedSegment& segment : segments) errors.push_back(segment.error);
  for (const DamagedSnapshot& snapshot : snapshots) errors.push_back(snapshot.error);
  if (lacks_snapshot)
    errors.emplace_back("there is no snapshot that the log goes on from, so nothing can be restored");
  return errors;
}

Findings Inspect(const Workspace& work, Suspicions& suspicions, LiveDatabase& database,
                 const Progress& progress) {
  const DataFolder& folder = work.store.folder();
  Findings findings;
  try {
    const Store::Pin pin = work.store.PinLog({});
    const std::uint64_t foreign_writes = suspicions.foreign_writes();
    const ScanResult scan = ScanDatabase(database, folder.log(), "checking the database", progress, {});
    findings.commit = scan.end;
    if (scan.matches_log()) {
      suspicions.Clear(foreign_writes);
    } else {
      findings.database = NameDamagedPages(work, database, progress);
    }
  } catch (const Error& error) {
    if (error.fault() != Fault::kDamaged) throw;  // Damage to the log is named below.
  }

  if (!findings.database.empty() && work.store.Summarize().is_primary) {
    work.trust().NoteDamage(findings.database);
    return findings;
  }

  findings.flushed = work.store.RequireLog()->flushed().end;
  findings.segments = FindDamagedSegments(folder.log(), findings.flushed.lsa, progress);
  findings.lacks_snapshot = findings.segments.empty() && folder.SnapshotsFor(findings.flushed.lsa).empty();
  for (const Path& path : folder.snapshots().Files()) {
    try {
      CheckSnapshot(*folder.fs, path, progress);
    } catch (const Error& error) {
      if (error.fault() == Fault::kDamaged) {
        findings.snapshots.push_back({path, error.what()});
      } else if (error.fault() == Fault::kCancelled || folder.fs->Exists(path)) {
        throw;
      }
    }
  }
  return findings;
}

std::vector<DamagedSegment> MendLog(const Workspace& work, Neighbours& neighbours,
                                    std::vector<DamagedSegment> damaged, LogPoint flushed) {
  if (damaged.empty()) return damaged;
  std::vector<std::string> addresses = neighbours.KnownAddresses();
  for (const Follower& follower : neighbours.followers().List()) {
    if (follower.connected() && !std::ranges::contains(addresses, follower.address))
      addresses.push_back(follower.address);
  }
  const std::shared_ptr<Cancellation> cancellation = work.cancellation;
  const auto mend = [&](const DamagedSegment& segment) {
    for (const std::string& address : addresses) {
      try {
        RepairSegment(work.store, segment, flushed, *neighbours.node().connect(address), work.options.name,
                      *cancellation);
        work.journal.Note("repair", fmt::format("fetched a sound copy from {}: {}", address, segment.error));
        return true;
      } catch (const Error&) {
        cancellation->ThrowIfCancelled();  // Otherwise the caller reports the segment, if no peer has it.
      }
    }
    return false;
  };
  // Newest first, since each is checked against the start of the next.
  std::ranges::reverse(damaged);
  std::erase_if(damaged, mend);
  return damaged;
}

namespace {

std::shared_ptr<Log> OpenOrMendLog(const Workspace& work, Neighbours& neighbours) {
  try {
    return work.store.OpenLog();
  } catch (const Error& error) {
    const LogPoint flushed =
        std::max(work.store.control().flushed, work.store.folder().log().ReadFlushMark());
    if (error.fault() != Fault::kDamaged || flushed == LogPoint()) throw;
    const auto damaged = FindDamagedSegments(work.store.folder().log(), flushed.lsa, work.progress());
    if (MendLog(work, neighbours, damaged, flushed).size() == damaged.size()) throw;
  }
  return work.store.OpenLog();
}

}  // namespace

std::shared_ptr<Log> RecoverLog(const Workspace& work, Neighbours& neighbours) {
  std::shared_ptr<Log> log = work.store.log();
  if (!log) log = OpenOrMendLog(work, neighbours);
  work.store.NoticeLoss(work.page_cache());
  return log;
}

}  // namespace redoubt
