#pragma once

#include "daemon/served_database.h"

namespace redoubt {

// ServeDatabase, for --tables.
std::shared_ptr<ServedDatabase> ServeTableReplica(const DatabaseOptions& options, const NodeContext& node,
                                                  DatabaseHooks hooks);

}  // namespace redoubt
