#pragma once

#include "daemon/database/site.h"

namespace redoubt {

// Opens the log unless it is open, fetching damaged segments from peers. Throws Fault::kDamaged if that
// fails.
std::shared_ptr<Log> RecoverLog(Site& site);

// Readies the log of a node that may be a primary, starting one if it has none. False if it is not one.
bool RecoverOwnLog(Site& site);

}  // namespace redoubt
