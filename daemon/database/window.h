// Carries out retention on a data directory, and reports what it costs the window.
#pragma once

#include "daemon/database/site.h"
#include "shared/store/retention.h"

namespace redoubt {

RetentionPolicy RetentionOf(const DatabaseOptions& options);

// Log is freed a segment at a time, so a small disk gets small ones.
std::uint64_t SegmentBytesFor(const DatabaseOptions& options, const DiskSpace& disk);
std::uint64_t RowCacheBytesFor(const DiskSpace& disk);

// Removes what is out of date, and what the limits leave no room for. `needed` is where recovery would start.
// It needs no free space, and no open log.
RetentionPlan KeepWindow(Site& site, Lsa needed, bool stuck = false);

// Comes before each role, and frees space if the disk is nearly full. After a failure it throws if there is
// still too little, since recovery would then scan the database over and over.
void MakeRoomForRole(Site& site, bool after_failure);

// Throws if the next snapshot would not fit.
void RequireRoomForSnapshot(Site& site);

}  // namespace redoubt
