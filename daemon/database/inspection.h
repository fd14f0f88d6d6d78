#pragma once

#include "daemon/database/site.h"
#include "replica/log_repair.h"
#include "shared/snapshot/scan.h"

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

Findings Inspect(Site& site, LiveDatabase& database, const Progress& progress);

// Fetches the segments from whichever peer has them. Returns those that stay damaged.
std::vector<DamagedSegment> MendLog(Site& site, std::vector<DamagedSegment> damaged, LogPoint flushed);

}  // namespace redoubt
