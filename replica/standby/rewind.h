// Taking back what a node has past the point where the new primary's history left its own.
#pragma once

#include "applier/audit/diverged.h"
#include "shared/sqlite/wal_publisher.h"
#include "shared/store/store.h"

namespace redoubt {

// Whether the log holds all that is needed to undo the commits past `fork`.
bool CanRewind(const Store& store, const LogState& state, Lsa fork);

// Saves the commits past `fork` under diverged/, as SQL and as log, and then notes in the control file that
// they are to be undone. Nothing may be appending to the log.
SavedCommits BeginRewind(Store& store, const LogState& state, Lsa fork);

// The other two steps, with the log closed. A crash at any point is made good by running them again.
// Undoes the commits in a database that shows `shown`, and returns the commit that it then shows.
Commit UndoPastFork(Store& store, WalPublisher& publisher, const Commit& shown, unsigned workers,
                    const Progress& progress);
// Removes the log and the snapshots past the fork.
void CutAtFork(Store& store);

}  // namespace redoubt
