// Writing a whole database over one that a daemon is capturing, as an ordinary application would.
#pragma once

#include "shared/store/data_folder.h"

namespace redoubt {

// Returns the log's last commit once that is what the database shows. Throws if that does not come about.
Commit AwaitAllLogged(const Path& database, const DataFolder& folder, const Progress& progress);

// Gives the database the content of `copy`, in one guarded transaction, and returns that commit. It starts
// only when all that it overwrites is in the log.
Commit CommitCopy(PendingFile& copy, const Path& database, const DataFolder& folder,
                  const Progress& progress);

}  // namespace redoubt
