#pragma once

#include <memory>

#include "daemon/options.h"
#include "shared/sqlite/database_file.h"
#include "shared/store/store.h"

namespace redoubt {

// A node with no data directory yet. Its options choose its role, and a mistake in them leaves nothing
// behind.

// Throws Fault::kRefused unless this user may write the database, if there is one, and its folder.
void CheckAccess(const Path& database);

// Opens the database of a new primary, making it if the options say so.
std::unique_ptr<DatabaseFile> OpenNewPrimary(const DatabaseOptions& options);

// Under root, a new data directory goes to the database's owner, who may then run the daemon too.
void MakeDataDir(const DatabaseOptions& options);

// Commits that are made through another hard link go to another -wal. Empty if there is no such link.
std::string SecondNameProblem(const PosixFile& database);

// Marks the data directory of a table replica, which keeps the rest of its state in its database.
inline Path TableReplicaMark(const Path& data_dir) { return data_dir / "table-replica"; }

}  // namespace redoubt
