// Puts the guard on the files that SQLite opens.
#pragma once

#include <sqlite3.h>

namespace redoubt::guard {

// What the guard calls in SQLite. A process may hold several copies of SQLite, so it links none.
struct SqliteLibrary {
  decltype(&sqlite3_vfs_find) find_vfs;
  decltype(&sqlite3_mprintf) print;
};

// Guards every database that this copy of SQLite opens from now on. Thread-safe, and may be repeated.
void GuardNewFiles(const SqliteLibrary& library);

// Guards a database that is already open. `wal` is null unless that is open too.
void GuardOpenFiles(const SqliteLibrary& library, const char* path, sqlite3_file* database,
                    sqlite3_file* wal);

}  // namespace redoubt::guard
