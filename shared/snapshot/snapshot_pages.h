#pragma once

#include <deque>

#include "shared/snapshot/snapshot.h"

namespace redoubt {

// A snapshot's pages in any order, each as of the commit that `map` gives. It stays readable when its file
// is removed. Throws as SnapshotReader does.
class SnapshotPages {
 public:
  SnapshotPages(FileSystem& fs, const Path& path, const Progress& progress);

  const Snapshot& snapshot() const { return reader_.snapshot(); }
  const ScanMap& map() const { return map_; }
  // The exclusive or of the pages' checksums.
  std::uint64_t checksum() const { return checksum_; }
  // Zeros past the last page.
  std::string Read(PageNumber page);

 private:
  struct Run {
    PageNumber first;
    std::uint64_t offset;
  };

  SnapshotReader reader_;
  ScanMap map_;
  std::uint64_t checksum_ = 0;
  std::vector<Run> runs_;  // With the last, which has no pages.
  std::deque<std::pair<PageNumber, std::string>> unpacked_;
};

}  // namespace redoubt
