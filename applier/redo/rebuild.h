// Making an earlier state of the database from a snapshot and the log.
#pragma once

#include <functional>

#include "shared/store/data_folder.h"

namespace redoubt {

struct RebuildOptions {
  unsigned workers = 2;
  Progress progress = IgnoreProgress;
  // If set, only these pages are rebuilt, and the others stay holes in the file.
  std::function<bool(PageNumber)> wanted;
};

// Writes the database as of `target` into `output`, which it empties first, and checks it against the
// commit's checksum. It does not sync. If the newest snapshot that fits is damaged, it takes an older one.
// Throws Fault::kNotKept if none fits. The caller keeps retention away meanwhile.
void Rebuild(const DataFolder& folder, const Commit& target, File& output, const RebuildOptions& options);

// The same for a file that holds a snapshot's pages already. Their checksums are brought along.
void RollForward(const Snapshot& snapshot, const ScanMap& map, PageChecksums& checksums, const LogFolder& log,
                 const Commit& target, File& file, const RebuildOptions& options);

// The latest commit up to `limit` that Rebuild can give, where the log or a snapshot is damaged.
std::optional<Commit> FindLastGoodCommit(const DataFolder& folder, const Commit& limit, File& scratch,
                                         const RebuildOptions& options);

}  // namespace redoubt
