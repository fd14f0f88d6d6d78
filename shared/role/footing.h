// What the proxy needs to know of a database, to tell whether a reply may leave.
#pragma once

#include "shared/log/glimpse.h"
#include "shared/log/log_state.h"

namespace redoubt {

struct Footing {
  // It changes before anything that readers have seen can be undone.
  std::uint64_t tenure = 0;
  // Null while no role has the database open. The rest is then unset.
  std::shared_ptr<const Lineage> lineage;
  bool primary = false, leads = false, takes_writes = false, sync = false;
  // On a primary, all up to here is acknowledged or, without --sync, logged. On a standby, readers see it.
  Lsa reach;
};

}  // namespace redoubt
