#pragma once

#include "daemon/supervisor/node.h"
#include "redoubt/v1/admin.pb.h"

namespace redoubt {

// It asks each other node once, however many databases they share.
v1::Overview GatherOverview(const Node& node);

}  // namespace redoubt
