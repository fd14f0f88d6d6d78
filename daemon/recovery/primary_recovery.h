#pragma once

#include "daemon/database/site.h"
#include "primary/capture/capture.h"

namespace redoubt {

// Brings the log up to some commit of the database, and returns the place after it in the -wal. Throws
// Fault::kRefused, having logged no change, if the file did not get where it is by SQLite's own commits.
WalTail RecoverPrimary(Site& site, Capture& capture);

}  // namespace redoubt
