#pragma once

#include "daemon/database/site.h"
#include "replica/seed.h"

namespace redoubt {

// Why a standby's log is of no more use.
struct Reseed {
  std::string reason;
  bool diverged = false;  // It may hold commits that no other node has.
};

struct StandbyStart {
  std::optional<Commit> shown;  // Unless the database is yet to be installed.
  std::optional<Reseed> reseed;
};

// Finishes a rewind, opens the log if there is one, and finds the commit that the database shows.
StandbyStart RecoverStandby(Site& site);

// Builds the database from the snapshot and the log, which is in the state given.
std::optional<Reseed> InstallDatabase(Site& site, const LogState& state);

std::optional<Reseed> ObstacleToRewind(Site& site, Lsa fork, bool installed);

// These two run between roles. They keep what is to be replaced, and leave the rest to the next recovery.
void PrepareReseed(Site& site, const Reseed& reseed, Replacement& replacement);
// `which` says of the commits past `fork` why they go.
void PrepareRewind(Site& site, Lsa fork, std::string_view which);

}  // namespace redoubt
