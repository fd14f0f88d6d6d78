// A killed or frozen daemon may leave a -wal that SQLite alone would have deleted. If another database is
// then copied or moved into place, SQLite would lay that -wal over it.
#pragma once

#include "shared/sqlite/database_file.h"
#include "shared/store/data_folder.h"

namespace redoubt {

enum class WalOwner {
  kThisFile,
  kFormerFile,
  // The file has changed, and the frames may be from before or after that. They are never taken on a guess.
  kUnclear,
};

// It may read the whole file.
WalOwner OwnerOfWal(DatabaseFile& database, const DataFolder& folder, const Control& control,
                    const Commit& last, const Progress& progress);

// Keeps the -wal under diverged/ and empties it, unless a connection is using it, or the file is no sound
// database without it. Says what it did.
std::optional<std::string> SetWalAside(DatabaseFile& database, const DataFolder& folder);

}  // namespace redoubt
