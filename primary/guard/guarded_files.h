// Follows a transaction through the calls that SQLite makes on its files, which come in this order:
//
//   take the write lock      wait out a pause; refuse unless the daemon allows writes
//   write the commit frame   refuse if that has changed: the last point at which nothing is committed
//   release the write lock   take a ticket
//   COMMIT_PHASETWO          wait until the daemon acknowledges the ticket
//
// A refusal is SQLITE_READONLY and an unknown outcome SQLITE_IOERR_FSYNC. The latter is never SQLITE_BUSY,
// which would tell the connection that it has not committed.
#pragma once

#include <sqlite3.h>

namespace redoubt::guard {

// What the guard calls in SQLite. A process may hold several copies of SQLite, so it links none.
struct SqliteLibrary {
  decltype(&sqlite3_vfs_find) find_vfs;
  decltype(&sqlite3_database_file_object) database_of;
  decltype(&sqlite3_mprintf) print;
};

// Guards every database that this copy of SQLite opens from now on. Thread-safe, and may be repeated.
void GuardNewFiles(const SqliteLibrary& library);

// Guards a database that is already open. `wal` is null unless that is open too.
void GuardOpenFiles(const SqliteLibrary& library, const char* path, sqlite3_file* database,
                    sqlite3_file* wal);

}  // namespace redoubt::guard
