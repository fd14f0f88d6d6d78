// A compressed copy of the database, taken while it changed and made exact by redo.
#pragma once

#include "shared/snapshot/snapshot_format.h"

namespace redoubt {

// A folder of snapshots, each named by the LSA of its end.
struct SnapshotFolder {
  FileSystem* fs = nullptr;
  Path path;

  Path PathFor(Lsa end) const;
  std::vector<Path> Files() const;
  // Oldest first, leaving out those whose header is damaged.
  std::vector<Snapshot> List() const;
};

// Throws Fault::kDamaged, and leaves nothing, if the database is not what the log says.
Snapshot TakeSnapshot(LiveDatabase& database, const SnapshotFolder& folder, const Log& log,
                      const Progress& progress);

// Every check throws Fault::kDamaged, naming the file.
class SnapshotReader {
 public:
  SnapshotReader(FileSystem& fs, const Path& path);

  const Snapshot& snapshot() const { return snapshot_; }

  // Steps to the next run; false after the last page.
  bool NextRun();
  // Goes to a run that NextRun found at that offset. `map` is void afterwards.
  void GoToRun(std::uint64_t offset, PageNumber first);
  const RunHeader& run() const { return run_; }
  PageNumber first_page() const { return run_.first; }
  const std::vector<std::uint64_t>& checksums() const { return run_.checksums; }
  // Returns the block as it is stored.
  std::string_view CheckRun();
  std::string_view Images();
  void UnpackInto(std::string& images);
  // Complete once NextRun has returned false.
  const ScanMap& map() const { return map_; }
  std::uint64_t bytes_read() const { return next_run_; }

 private:
  Error Damaged() const;

  std::unique_ptr<File> file_;
  Snapshot snapshot_;
  ScanMap map_;
  std::uint64_t next_run_ = 0;
  RunHeader run_;
  std::string stored_, images_;
};

void CheckSnapshot(FileSystem& fs, const Path& path, const Progress& progress);

// What each page's checksum must be at the commit `target`, by a snapshot and the log.
PageChecksums ExpectedChecksums(const Snapshot& snapshot, const LogFolder& log, const Commit& target,
                                const Progress& progress);

}  // namespace redoubt
