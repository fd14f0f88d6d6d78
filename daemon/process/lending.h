#pragma once

#include "daemon/application/application.h"
#include "daemon/supervisor/node.h"

namespace redoubt {

// The daemon's side of `redoubt run --exclusive`. It takes the databases back however the call ends.
void ServeLending(Node& node, Application& application, Call& call);

}  // namespace redoubt
