// Reading a whole database while it changes: a piece at a time, each as of some commit.
#pragma once

#include <functional>
#include <vector>

#include "shared/base/progress.h"
#include "shared/log/log.h"

namespace redoubt {

// Consecutive pages, as one commit left them.
struct PageRun {
  PageNumber first = 1;
  Commit commit;
  std::string images;  // Short, or empty, at the database's end.
};

// The database of a running primary or standby. Thread-safe.
class LiveDatabase {
 public:
  virtual ~LiveDatabase() = default;
  // Up to `bytes` of pages from `run.first`, as of the latest commit that this node shows.
  virtual void ReadRun(std::size_t bytes, PageRun& run) = 0;
  // Returns once the log is flushed up to every commit that ReadRun has named.
  virtual void FlushLog() {}
};

inline constexpr std::size_t kRunBytes = 256 * kKiB;

// As of which commit each page of a scan was read. Pages past its end were zeros as of its last.
class ScanMap {
 public:
  void Add(PageNumber first, Lsa as_of);
  // Whether a page was read too early to show the changes of a commit.
  bool Lacks(PageNumber page, Lsa commit) const;
  Lsa start() const { return runs_.front().second; }

 private:
  std::vector<std::pair<PageNumber, Lsa>> runs_;
};

struct ScanResult {
  ScanMap map;
  Commit end;
  std::uint64_t checksum = 0;  // Of what was read, as of `end`.

  bool matches_log() const { return checksum == end.checksum; }
};

// Reads every page, and checks the whole against the log. `visit` gets each run with its pages' checksums;
// the last run is empty. The caller pins the log from before the call.
ScanResult ScanDatabase(LiveDatabase& database, const LogFolder& log, std::string_view what,
                        const Progress& progress,
                        const std::function<void(const PageRun&, std::span<const std::uint64_t>)>& visit);

// A scan that also gives each page's checksum as of its end.
ScanResult ScanEachPage(LiveDatabase& database, const LogFolder& log, std::string_view what,
                        const Progress& progress, PageChecksums& checksums);

// Brings the checksums of a scan's pages up to the commit at `target`.
void AdvanceChecksums(const LogFolder& log, const ScanMap& map, Lsa target, PageChecksums& checksums,
                      const Progress& progress);

std::uint64_t DatabaseChecksum(const PageChecksums& checksums);
bool AreChecksumsOf(const Commit& commit, const PageChecksums& checksums);
// Ascending.
std::vector<PageNumber> DifferingPages(const PageChecksums& left, const PageChecksums& right);

}  // namespace redoubt
