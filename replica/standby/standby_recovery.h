#pragma once

#include "replica/standby/seed.h"
#include "shared/role/held_file.h"
#include "shared/upkeep/upkeep.h"

namespace redoubt {

// Why a standby's log is of no more use.
struct Reseed {
  std::string reason;
  bool diverged = false;  // It may hold commits that no other node has.
};

struct StandbyStart {
  std::optional<Commit> shown;  // Unless the database is yet to be installed.
  std::optional<Reseed> reseed;
  // A power cut may have taken log that the file already shows, so the file is judged once that is fetched.
  bool awaits_log = false;
};

// Finishes a rewind, opens the log if there is one, and finds the commit that the database shows.
StandbyStart RecoverStandby(const Upkeep::Context& context, HeldFile& held);

// Builds the database from the snapshot and the log, which is in the state given.
std::optional<Reseed> InstallDatabase(const Workspace& work, HeldFile& held, const LogState& state,
                                      Duration delay);

std::optional<Reseed> ObstacleToRewind(const Workspace& work, Lsa fork, bool installed);

// These two run between roles. They keep what is to be replaced, and leave the rest to the next recovery.
void PrepareReseed(const Workspace& work, HeldFile& held, const Reseed& reseed, Seed& replacement);
// `which` says of the commits past `fork` why they go.
void PrepareRewind(const Workspace& work, Lsa fork, std::string_view which);

}  // namespace redoubt
