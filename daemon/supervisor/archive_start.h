// A node with neither a database nor a data directory never starts empty over an archive.
#pragma once

#include "daemon/config/options.h"
#include "shared/archive/archive.h"
#include "shared/shipping/node_context.h"

namespace redoubt {

// The archive to restore such a node from. Null only if a listing has shown that there is none, or if the
// node that it is to follow is a primary.
std::shared_ptr<Archive> ArchiveToStartFrom(const DatabaseOptions& options, const NodeContext& node,
                                            std::shared_ptr<Cancellation> cancellation);

// Makes an empty data directory a standby's, which has all of the archive's latest history.
void RestoreNode(const Workspace& work, const ArchiveOptions& options, const NodeContext& node,
                 const std::shared_ptr<Archive>& archive);

}  // namespace redoubt
