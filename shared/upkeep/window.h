// Carries out retention on a data directory, and reports what it costs the window.
#pragma once

#include "shared/shipping/followers.h"
#include "shared/store/retention.h"
#include "shared/upkeep/workspace.h"

namespace redoubt {

RetentionPolicy RetentionOf(const StorageOptions& options);

// Log is freed a segment at a time, so a small disk gets small ones.
std::uint64_t SegmentBytesFor(const StorageOptions& options, const DiskSpace& disk);
std::uint64_t RowCacheBytesFor(const DiskSpace& disk);

// Removes what is out of date, and what the limits leave no room for. `needed` is where recovery would start.
// It needs no free space, and no open log.
RetentionPlan KeepWindow(const Workspace& work, const Followers& followers, Lsa needed, bool stuck = false);

// Comes before each role, and frees space if the disk is nearly full. After a failure it throws if there is
// still too little, since recovery would then scan the database over and over.
void MakeRoomForRole(const Workspace& work, const Followers& followers, bool after_failure,
                     bool file_is_refused);

// Throws if the next snapshot would not fit.
void RequireRoomForSnapshot(const Workspace& work);

}  // namespace redoubt
