#pragma once

#include "primary/capture/wal_tail.h"
#include "shared/log/log.h"
#include "shared/sqlite/wal_emptying.h"
#include "shared/store/file_trust.h"

namespace redoubt {

// What a primary does between rounds of backfill. It empties a spent -wal, and notes how the files look, so
// that the next start can tell who has written them since. For the thread that owns the tail.
class Repose {
 public:
  // With connections open, the -wal would only have to grow again, and SQLite alone would keep it too.
  static constexpr Duration kIdleWhenUnattended = 20ms, kIdleBeforeEmptying = 3s;

  Repose(DatabaseFile& database, const Log& log, FileTrust trust);

  // Call it while no round is under way. `spent` says that the file holds all that is captured. Returns how
  // soon it must be called again.
  Duration Tend(WalTail& tail, bool spent);
  // The database file is about to be written, or was touched.
  void Disturb();
  // At a clean stop.
  void Finish(WalTail& tail, bool spent);

 private:
  Duration EmptyIfIdle(WalTail& tail);
  Emptying Empty(WalTail& tail);
  Duration Settle(WalTail& tail);
  void Write(bool durably);

  DatabaseFile& database_;
  const Log& log_;
  const FileTrust trust_;
  Witness witness_;
  bool settled_ = false, emptied_ = false;
  Instant idle_since_, next_emptying_;
  WalPosition seen_;
};

}  // namespace redoubt
