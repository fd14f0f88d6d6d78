#pragma once

#include "shared/shipping/log_repair.h"
#include "shared/shipping/neighbours.h"
#include "shared/snapshot/scan.h"
#include "shared/upkeep/suspicions.h"
#include "shared/upkeep/workspace.h"

namespace redoubt {

// Checking a node's database, log and snapshots against their checksums, and mending what can be mended.

struct DamagedSnapshot {
  Path path;
  std::string error;
};

struct Findings {
  std::string database;  // What is wrong with it; empty if nothing is.
  std::vector<DamagedSegment> segments;
  std::vector<DamagedSnapshot> snapshots;
  bool lacks_snapshot = false;  // None that the log can go on from.
  LogPoint flushed;             // How far the log was read.
  Commit commit;                // As of which the database was.

  std::vector<std::string> Errors() const;
};

// Damage to a primary's database is stored, and ends the inspection. Its capture must then end too, since the
// application may copy what is damaged to pages that pass their checks.
Findings Inspect(const Workspace& work, Suspicions& suspicions, LiveDatabase& database,
                 const Progress& progress);

// Fetches the segments from whichever peer has them. Returns those that stay damaged.
std::vector<DamagedSegment> MendLog(const Workspace& work, Neighbours& neighbours,
                                    std::vector<DamagedSegment> damaged, LogPoint flushed);

// Opens the log unless it is open, fetching damaged segments from peers. Throws Fault::kDamaged if that
// fails.
std::shared_ptr<Log> RecoverLog(const Workspace& work, Neighbours& neighbours);

}  // namespace redoubt
