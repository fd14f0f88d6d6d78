#pragma once

#include <memory>

#include "daemon/config/options.h"
#include "shared/sqlite/database_file.h"
#include "shared/store/store.h"

namespace redoubt {

// A node with no data directory yet. Its options choose its role, and a mistake in them leaves nothing
// behind.

// Throws if the file is plainly unfit to start a new primary. It changes nothing.
void CheckNewPrimary(const DatabaseOptions& options);
// Opens the database of a new primary, making it if the options say so.
std::unique_ptr<DatabaseFile> OpenNewPrimary(const DatabaseOptions& options);

// Under root, a new data directory goes to the database's owner, who may then run the daemon too.
void MakeDataDir(const DatabaseOptions& options);

// Whether these options would start a new primary, the only kind of node that may create the cluster key.
bool StartsNewPrimary(const DatabaseOptions& options);

}  // namespace redoubt
