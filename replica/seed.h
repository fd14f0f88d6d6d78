#pragma once

#include "shared/base/cancellation.h"
#include "shared/peers/peer.h"
#include "shared/rpc/rpc.h"
#include "shared/store/store.h"

namespace redoubt {

// Fetches the upstream's newest snapshot into a store that has no log, and notes in the control file where
// the log is to begin and that the database is to be installed.
void Seed(Store& store, Channel& channel, const Peer& self, const Peer& upstream, Cancellation& cancellation,
          const Progress& progress);

}  // namespace redoubt
