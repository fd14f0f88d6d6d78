// The log can be cut only from its old end, but the state before a large change or a gap is the one most
// likely to be wanted back. When the window is cut past it, it moves to a folder of its own under history/.
#pragma once

#include "shared/store/retention.h"
#include "shared/upkeep/workspace.h"

namespace redoubt {

// Whether an entry of history/ is such a folder.
bool IsKeepsake(std::string_view name);

// Call it before the plan's files are removed. It takes no space, as it only links them.
void SaveKeepsakes(const Workspace& work, const RetentionFacts& facts, const RetentionPlan& plan);

}  // namespace redoubt
