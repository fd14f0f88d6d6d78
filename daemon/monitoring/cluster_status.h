// One database on all of its nodes. An empty `database` means the first.
#pragma once

#include "daemon/supervisor/node.h"
#include "redoubt/v1/admin.pb.h"

namespace redoubt {

v1::ClusterStatus GatherClusterStatus(const Node& node, const std::string& database);
v1::ClusterHistory GatherHistory(const Node& node, const std::string& database, WallTime from, WallTime to);

}  // namespace redoubt
