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

// If the database at `head` is just as one of those commits left it, and nothing has written it since,
// applies the rest. False otherwise.
bool RedoLostCommits(const UnsureCommits& commits, DatabaseFile& database, const WalTail& head,
                     std::uint64_t checksum);

// For a database that was written since, and whose pages have the checksums `present`: the last commit that
// it is known to have had. Its -wal tells exactly. Once that is gone, a commit whose pages were written again
// cannot be told from one that was lost.
Commit LastCommitKept(const UnsureCommits& commits, DatabaseFile& database, const PageChecksums& present);

// Saves those after it under diverged/.
void SaveLostCommits(const Workspace& work, const Commit& kept);

}  // namespace redoubt
