// After a power cut a primary's file may lack commits that its log has, since the two are flushed side by
// side, and since the log may have been completed from a standby's. None of those was acknowledged.
#pragma once

#include "primary/capture/wal_tail.h"
#include "shared/upkeep/workspace.h"

namespace redoubt {

// The commits in question.
struct UnsureCommits {
  const Workspace& work;
  Commit sure;  // The file has this one, or it has gone back for some other reason.
  Commit last;
};

// If the database at `head` is just as one of those commits left it, applies the rest. False if it is not, or
// if the application writes first.
bool RedoLostCommits(const UnsureCommits& commits, DatabaseFile& database, const WalTail& head,
                     std::uint64_t checksum);

// For a database that was written since, and whose `pages` have the checksums `present`: saves under
// diverged/ the commits that it lacks. Its -wal tells which. Once that is gone, a commit that was overwritten
// without a trace cannot be told from one that was lost, and is saved too.
void SaveLostCommits(const UnsureCommits& commits, DatabaseFile& database, PageView& pages,
                     const PageChecksums& present);

}  // namespace redoubt
