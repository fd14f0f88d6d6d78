#pragma once

#include "shared/archive/archive_options.h"
#include "shared/upkeep/workspace.h"

namespace redoubt {

// Appends what the archive has after the end of a standby's log, as far as that is the history of `source`
// too. `appended` runs after each flush. False if there was nothing.
bool ExtendFromArchive(const Workspace& work, const ArchiveOptions& options, Log& log, const Lineage& source,
                       const Callback& appended);

}  // namespace redoubt
