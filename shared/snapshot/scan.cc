#include "shared/snapshot/scan.h"

#include <algorithm>
#include <numeric>

#include "shared/log/page_change.h"
#include "shared/log/transaction_reader.h"

namespace redoubt {
namespace {

void ForEachLackedChange(const LogFolder& log, const ScanMap& map, Lsa target, const Progress& progress,
                         const std::function<void(const PageChange&)>& visit) {
  ForEachChange(log, map.start(), target, "reading the log", progress, [&](const LoggedChange& change) {
    if (map.Lacks(change.page, change.commit)) visit(change);
  });
}

}  // namespace

void ScanMap::Add(PageNumber first, Lsa as_of) {
  if (runs_.empty() || runs_.back().second != as_of) runs_.emplace_back(first, as_of);
}

bool ScanMap::Lacks(PageNumber page, Lsa commit) const {
  if (commit > runs_.back().second) return true;
  const auto next = std::ranges::upper_bound(runs_, page, {}, &std::pair<PageNumber, Lsa>::first);
  return (next - 1)->second < commit;
}

ScanResult ScanDatabase(LiveDatabase& database, const LogFolder& log, std::string_view what,
                        const Progress& progress,
                        const std::function<void(const PageRun&, std::span<const std::uint64_t>)>& visit) {
  ScanResult result;
  PageRun run;
  std::vector<std::uint64_t> checksums;
  do {
    run.first += checksums.size();
    checksums.clear();
    database.ReadRun(kRunBytes, run);
    result.map.Add(run.first, run.commit.lsa);
    const std::size_t page_size = run.commit.page_size;
    for (std::size_t at = 0; at < run.images.size(); at += page_size) {
      checksums.push_back(
          PageChecksum(run.first + checksums.size(), std::string_view(run.images).substr(at, page_size)));
      result.checksum ^= checksums.back();
    }
    if (visit) visit(run, checksums);
    progress(what, (run.first - 1 + checksums.size()) * page_size, run.commit.database_bytes());
  } while (!run.images.empty());

  result.end = run.commit;
  database.FlushLog();
  ForEachLackedChange(log, result.map, result.end.lsa, progress,
                      [&](const PageChange& change) { result.checksum ^= change.checksum_delta; });
  return result;
}

ScanResult ScanEachPage(LiveDatabase& database, const LogFolder& log, std::string_view what,
                        const Progress& progress, PageChecksums& checksums) {
  checksums = {0};
  ScanResult result = ScanDatabase(database, log, what, progress,
                                   [&](const PageRun& run, std::span<const std::uint64_t> more) {
                                     if (run.first == 1)
                                       checksums.reserve(std::size_t{run.commit.page_count} + 1);
                                     checksums.insert(checksums.end(), more.begin(), more.end());
                                   });
  AdvanceChecksums(log, result.map, result.end.lsa, checksums, progress);
  return result;
}

void AdvanceChecksums(const LogFolder& log, const ScanMap& map, Lsa target, PageChecksums& checksums,
                      const Progress& progress) {
  ForEachLackedChange(log, map, target, progress,
                      [&](const PageChange& change) { AdvanceChecksum(checksums, change); });
}

std::uint64_t DatabaseChecksum(const PageChecksums& checksums) {
  return std::accumulate(checksums.begin(), checksums.end(), std::uint64_t{0}, std::bit_xor());
}

bool AreChecksumsOf(const Commit& commit, const PageChecksums& checksums) {
  return checksums.size() == std::size_t{commit.page_count} + 1 &&
         DatabaseChecksum(checksums) == commit.checksum;
}

std::vector<PageNumber> DifferingPages(const PageChecksums& left, const PageChecksums& right) {
  std::vector<PageNumber> pages;
  for (std::size_t page = 1; page < std::max(left.size(), right.size()); ++page) {
    if ((page < left.size() ? left[page] : 0) != (page < right.size() ? right[page] : 0))
      pages.push_back(page);
  }
  return pages;
}

}  // namespace redoubt
