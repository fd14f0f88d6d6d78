// A compressed copy of the database, taken while it changed and made exact by redo.
//
//   Header, 128 bytes: "redoubtS", u32 version, u64 database id, u64 file size, u64 start LSA, u64 end LSA,
//                      the commit at the end, zeros, and last a u64 XXH3 of the rest.
//   Then runs of pages: u32 first page, u32 pages, u64 LSA as of which they were read, u32 stored bytes,
//                       u64 XXH3 of the stored bytes, a u64 checksum for each page, u64 XXH3 of all that,
//                       and the pages as one LZ4 block. The last run has no pages.
#pragma once

#include <optional>

#include "shared/snapshot/scan.h"

namespace redoubt {

struct Snapshot {
  Path path;
  std::uint64_t database_id = 0;
  std::uint64_t file_bytes = 0;
  Lsa start;   // Redo begins here.
  Commit end;  // The first commit that it can restore.
};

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
  PageNumber first_page() const { return first_page_; }
  const std::vector<std::uint64_t>& checksums() const { return checksums_; }
  void CheckRun();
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
  std::uint64_t next_run_ = 0, stored_checksum_ = 0;
  std::uint32_t stored_bytes_ = 0;
  PageNumber first_page_ = 1;
  Lsa as_of_;
  std::vector<std::uint64_t> checksums_;
  std::string stored_, images_;
};

void CheckSnapshot(FileSystem& fs, const Path& path, const Progress& progress);

// What each page's checksum must be at the commit `target`, by a snapshot and the log.
PageChecksums ExpectedChecksums(const Snapshot& snapshot, const LogFolder& log, const Commit& target,
                                const Progress& progress);

}  // namespace redoubt
