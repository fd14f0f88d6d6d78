#pragma once

#include <functional>

#include "primary/capture/commit_logger.h"
#include "shared/decision/decision.h"
#include "shared/upkeep/workspace.h"

namespace redoubt {

// Hands its argument the node's logger, and flushes what that writes.
using LogAccess = std::function<void(const std::function<void(CommitLogger&)>&)>;

// Makes the node of that name the primary of the epoch that `orders` open, and returns its id. The database
// shows the log's last commit.
std::uint64_t OpenEpoch(const Workspace& work, const std::string& node, const Orders& orders,
                        const LogAccess& write);

// Durably stops being a primary. The fenced database durably shows `shown`.
void GiveUpEpoch(const Workspace& work, const Commit& shown);

}  // namespace redoubt
