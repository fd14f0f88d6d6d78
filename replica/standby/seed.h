#pragma once

#include "shared/rpc/rpc.h"
#include "shared/shipping/peer.h"
#include "shared/upkeep/workspace.h"

namespace redoubt {

struct SeedSource {
  Channel& channel;
  const Peer &self, &upstream;
};

// A staged database and its log, in scratch/, from another node's newest snapshot. They are known to be
// sound, so a node gives up the copy that it has only for one that works. Pages that its copy has are not
// fetched.
class Seed {
 public:
  enum class Reach {
    kSnapshot,    // Both end at the snapshot's first commit.
    kLog,         // The log goes on to the upstream's end.
    kLastCommit,  // So does the database.
  };

  // Throws Fault::kDamaged if the upstream's own history does not lead there.
  Seed(const Workspace& work, const SeedSource& source, Reach reach);
  // From an archive whose log ends in that state.
  Seed(const Workspace& work, const DataFolder& archive, const LogState& state, std::uint64_t file_mode);

  // For a store that has no log: gives it this one, and notes that the database is to be installed. Returns
  // the checksums of the staged pages.
  PageChecksums MoveIn();

 private:
  Store& store_;
  const ScratchFolder scratch_;
  Store::SeedNote note_;
  PageChecksums checksums_;
};

}  // namespace redoubt
