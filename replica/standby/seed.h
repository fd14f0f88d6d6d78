#pragma once

#include "applier/redo/rebuild.h"
#include "shared/base/cancellation.h"
#include "shared/rpc/rpc.h"
#include "shared/shipping/peer.h"
#include "shared/store/store.h"

namespace redoubt {

struct SeedSource {
  Channel& channel;
  const Peer &self, &upstream;
  Cancellation& cancellation;
};

// Fetches the upstream's newest snapshot into a store that has no log, and notes in the control file where
// the log is to begin and that the database is to be installed.
void Seed(Store& store, const SeedSource& source, const Progress& progress);

// A snapshot and its log, in scratch/, that are known to give a sound database. So a node gives up the copy
// that it has only for one that works.
class Replacement {
 public:
  // Throws Fault::kDamaged if the upstream's own history does not lead to its last commit.
  Replacement(Store& store, const SeedSource& source, const RebuildOptions& options);

  // Does what Seed does, once the store's own log is set aside.
  void MoveIn();

 private:
  Store& store_;
  const ScratchFolder scratch_;
  Store::SeedNote note_;
};

}  // namespace redoubt
