#pragma once

#include "daemon/offline/open_folder.h"
#include "shared/fs/scratch_space.h"

namespace redoubt {

// Where a command keeps its files. If its source has a key, they get one that ends with the process.
Scratch TemporaryFilesFor(const LogSource& source);

}  // namespace redoubt
