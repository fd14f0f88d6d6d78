// Putting a database in a standby's place.
#pragma once

#include "shared/store/store.h"

namespace redoubt {

// No file, no bytes, or the single page of a database that never had a table.
bool HoldsNothing(const Path& path);
// Throws Fault::kRefused unless a first seed would overwrite nothing at `path`.
void CheckVacant(const Path& path);

// Makes the database at `path` show `target`, fenced, as `staged` does. An earlier copy is
// changed by one commit, so its readers go on; only one that is unreadable, or has another page size, is
// replaced as a file. Throws Fault::kRefused if the file is not a standby's.
void Install(Store& store, const Path& path, const Commit& target, PendingFile& staged,
             const Progress& progress);

// Removes the -wal and the other files that SQLite would lay over a new database at `path`.
void RemoveCompanions(FileSystem& fs, const Path& path);

// Copies the database and its -wal, if there are any, into `folder`. Nothing may be writing to them.
void KeepDatabaseAside(FileSystem& fs, const Path& path, const Path& folder);

Error NotAStandbyFile(const Path& path, const Store& store);

}  // namespace redoubt
