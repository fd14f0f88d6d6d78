// Telling a data directory from a copy of it. A copy has the original's identities, so it would speak for
// that node in its cluster.
#pragma once

#include "daemon/config/options.h"
#include "shared/shipping/node_context.h"
#include "shared/upkeep/workspace.h"

namespace redoubt {

// Throws Fault::kRefused if the directory is a copy, and there is a cluster that it could disturb.
void RefuseCopy(const Control& control, const DatabaseOptions& options, const NodeContext& node);
// Notes where it is now.
void SettleAtHome(Store& store, const DatabaseOptions& options, const NodeContext& node, Journal& journal);
// For a clone of a whole disk, whose original has answered at that address. Returns the refusal, which holds
// at every start from now on.
Error DisownCopy(Store& store, const DatabaseOptions& options, const std::string& original);

}  // namespace redoubt
