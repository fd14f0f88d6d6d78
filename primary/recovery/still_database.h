#pragma once

#include "primary/capture/wal_tail.h"
#include "shared/snapshot/scan.h"

namespace redoubt {

// The database at one place in its -wal, as if that were a given commit.
class StillDatabase : public LiveDatabase {
 public:
  StillDatabase(WalTail& tail, const Commit& commit) : tail_(tail), commit_(commit) {}

  void ReadRun(std::size_t bytes, PageRun& run) override {
    run.commit = commit_;
    tail_.ReadPages(run.first, bytes, run.images);
  }

 private:
  WalTail& tail_;
  Commit commit_;
};

// Reads the whole database as of that place.
inline PageChecksums ChecksumsAt(WalTail& tail, std::uint32_t page_size, const Progress& progress) {
  StillDatabase still(tail, {.page_size = page_size, .page_count = tail.position().page_count});
  PageChecksums checksums;
  ScanEachPage(still, {}, "comparing the database with the log", progress, checksums);
  return checksums;
}

}  // namespace redoubt
