#include "daemon/database/inspection.h"

#include <fmt/format.h>

#include <algorithm>

namespace redoubt {
namespace {

std::string NameDamagedPages(const Site& site, LiveDatabase& database, const Progress& progress) {
  const DataFolder& folder = site.store.folder();
  PageChecksums found;
  const ScanResult scan = ScanEachPage(database, folder.log(), "finding the damaged pages", progress, found);
  const PageChecksums logged = folder.ChecksumsAt(scan.end, progress);
  const std::vector<PageNumber> pages = DifferingPages(logged, found);
  return fmt::format("{} differs from its log{}", site.options.path.native(),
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

Findings Inspect(Site& site, LiveDatabase& database, const Progress& progress) {
  const DataFolder& folder = site.store.folder();
  Findings findings;
  try {
    const Store::Pin pin = site.store.PinLog({});
    const std::uint64_t suspicions = site.suspicions;
    const ScanResult scan = ScanDatabase(database, folder.log(), "checking the database", progress, {});
    findings.commit = scan.end;
    if (scan.matches_log()) {
      site.suspicions_cleared = suspicions;
    } else {
      findings.database = NameDamagedPages(site, database, progress);
    }
  } catch (const Error& error) {
    if (error.fault() != Fault::kDamaged) throw;  // Damage to the log is named below.
  }

  // The application may copy what is damaged to pages that pass their checks, so capture must end.
  if (!findings.database.empty() && site.Self().is_primary) {
    site.trust.NoteDamage(findings.database);
    site.Fail({Fault::kFailed, findings.database});
    return findings;
  }

  findings.flushed = site.store.RequireLog()->flushed().end;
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

std::vector<DamagedSegment> MendLog(Site& site, std::vector<DamagedSegment> damaged, LogPoint flushed) {
  if (damaged.empty()) return damaged;
  std::vector<std::string> addresses = site.KnownAddresses();
  for (const Follower& follower : site.followers.List()) {
    if (follower.connected() && std::ranges::find(addresses, follower.address) == addresses.end())
      addresses.push_back(follower.address);
  }
  const std::shared_ptr<Cancellation> cancellation = site.cancellation();
  const auto mend = [&](const DamagedSegment& segment) {
    for (const std::string& address : addresses) {
      try {
        RepairSegment(site.store, segment, flushed, *site.node.connect(address), site.options.name,
                      *cancellation);
        site.journal.Note("repair", fmt::format("fetched a sound copy from {}: {}", address, segment.error));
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

}  // namespace redoubt
