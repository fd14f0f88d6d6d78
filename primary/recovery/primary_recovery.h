#pragma once

#include "primary/capture/capture.h"
#include "primary/recovery/primary_file.h"
#include "shared/upkeep/upkeep.h"

namespace redoubt {

// Brings the log up to some commit of the database, and returns the place after it in the -wal. Throws
// Fault::kRefused, having logged no change, if the file did not get where it is by SQLite's own commits. If
// another node has `superseded` this one, so it does for a file that went on without some logged commits.
WalTail RecoverPrimary(const Upkeep::Context& context, PrimaryFile& file, Capture& capture, bool superseded);

}  // namespace redoubt
