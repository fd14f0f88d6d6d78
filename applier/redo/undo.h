#pragma once

#include "shared/base/progress.h"
#include "shared/log/log_reader.h"
#include "shared/sqlite/page_target.h"

namespace redoubt {

// Takes a database that shows the commit `shown` back to the earlier commit `target`, in one batch, from
// the old bytes in the log.
void Undo(const LogFolder& log, const Commit& shown, const Commit& target, PageTarget& database,
          unsigned workers, const Progress& progress);

}  // namespace redoubt
