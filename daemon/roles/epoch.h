#pragma once

#include <functional>

#include "daemon/database/site.h"
#include "primary/capture/commit_logger.h"

namespace redoubt {

// Hands its argument the node's logger, and flushes what that writes.
using LogAccess = std::function<void(const std::function<void(CommitLogger&)>&)>;

// Makes this node the primary of a new epoch. The database shows the log's last commit.
void OpenEpoch(Site& site, std::uint32_t number, const Intent& intent, const LogAccess& write);

// Durably stops being a primary. The fenced database durably shows `shown`.
void GiveUpEpoch(Site& site, const Commit& shown);

}  // namespace redoubt
