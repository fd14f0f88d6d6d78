// A snapshot on its way to another node. It travels in its own format, in pieces that end between runs. The
// receiver first tells the checksums of the pages that it has, and the blocks leave those pages out.
#pragma once

#include "shared/snapshot/snapshot.h"

namespace redoubt {

// Checks each run on the way. The reader must be new.
void SendSnapshot(SnapshotReader& reader, const PageChecksums& known,
                  const std::function<void(std::string piece)>& send);

// Writes a snapshot's pages into a plain file, which has the `known` ones already.
class SnapshotUnpacker {
 public:
  SnapshotUnpacker(File& output, PageChecksums known) : output_(output), checksums_(std::move(known)) {}

  // Throws Fault::kDamaged.
  void Take(std::string_view piece);
  std::uint64_t bytes_done() const { return (run_.first - std::uint64_t{1}) * snapshot_.end.page_size; }
  bool finished() const { return finished_; }

  const Snapshot& snapshot() const { return snapshot_; }
  // These two are whole once it has finished.
  const ScanMap& map() const { return map_; }
  PageChecksums& checksums() { return checksums_; }

 private:
  void TakeRun(std::string_view stored);

  File& output_;
  PageChecksums checksums_;
  Snapshot snapshot_;
  ScanMap map_;
  RunHeader run_;
  std::string images_;
  std::uint64_t unsynced_bytes_ = 0;
  bool started_ = false, finished_ = false;
};

}  // namespace redoubt
