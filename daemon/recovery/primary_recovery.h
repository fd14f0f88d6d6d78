#pragma once

#include "daemon/database/site.h"
#include "primary/capture/capture.h"

namespace redoubt {

// Throws Fault::kRefused if the file is missing.
DatabaseFile& OpenPrimaryDatabase(Site& site);

// Brings the log up to some commit of the database, and returns the place after it in the -wal.
WalTail RecoverPrimary(Site& site, Capture& capture);

// Tells a file that was only touched from one that was overwritten. It stops the capture.
bool FileStillMatchesLog(Site& site, Capture& capture) noexcept;

// The file was tampered with: from now on it is taken only if it matches the log, or is adopted.
void DistrustDatabaseFile(Site& site) noexcept;

}  // namespace redoubt
