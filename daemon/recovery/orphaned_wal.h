// A killed or frozen daemon may leave a -wal that SQLite alone would have deleted. If another database is
// then copied or moved into place, SQLite would lay that -wal over it.
#pragma once

#include "shared/sqlite/database_file.h"
#include "shared/store/data_folder.h"

namespace redoubt {

// Whether the -wal belongs to the logged database, and the file is another. It may read the whole file. Ask
// only of a file that is refused or adopted: one that is just as it was before those frames counts as
// another.
bool WalIsOrphaned(DatabaseFile& database, const DataFolder& folder, const Control& control,
                   const Commit& last, const Progress& progress);

// Keeps the -wal under diverged/ and empties it, unless a connection is using it. Says what it did.
std::optional<std::string> SetWalAside(DatabaseFile& database, const DataFolder& folder);

}  // namespace redoubt
