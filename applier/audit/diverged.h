// Keeping commits that are about to be undone.
#pragma once

#include "shared/store/data_folder.h"

namespace redoubt {

struct SavedCommits {
  std::uint64_t count = 0;
  Path folder;  // Empty if there were none.
};

// These are about the commits after `common`, in a log that ends in `state`. Nothing may be appending to it.

bool CanSaveAsSql(const DataFolder& folder, const LogState& state, Lsa common);
// Saves them under diverged/, as SQL and as log.
SavedCommits SaveDivergedCommits(const DataFolder& folder, const LogState& state, const Commit& common);

}  // namespace redoubt
