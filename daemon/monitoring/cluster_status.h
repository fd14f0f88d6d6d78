#pragma once

#include "daemon/supervisor/node.h"
#include "redoubt/v1/admin.pb.h"

namespace redoubt {

// Asks every node that can be found from this one, through upstreams, members and followers. A silent node
// costs about a second. An empty `database` means the first.
v1::ClusterStatus GatherClusterStatus(const Node& node, const std::string& database);

}  // namespace redoubt
