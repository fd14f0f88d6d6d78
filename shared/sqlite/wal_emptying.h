// SQLite lays a -wal over whatever file has the database's name, so one that is spent must not stay. Its own
// TRUNCATE checkpoint takes the write lock, which would fail the application's writes. This takes the
// checkpoint lock and every read slot instead, for a moment, and only if all are free.
#pragma once

#include "shared/sqlite/database_file.h"

namespace redoubt {

enum class Emptying {
  kDone,
  kBusy,  // A transaction or a checkpoint is in the way, or the -wal has moved on.
  kMore,  // Freeing a long file takes time, so it goes in steps.
};

// Drops the frames of a -wal whose index still has `header`. The caller holds no read mark, and says whether
// it shares slot 0, which it then keeps.
Emptying EmptyWal(DatabaseFile& database, const WalIndexHeader& header, bool shares_slot_0);

// All the steps, for a caller with no read slot. False if something was in the way.
bool EmptyWalWhole(DatabaseFile& database, WalIndexHeader header);

}  // namespace redoubt
