#pragma once

#include "daemon/http/http_listener.h"
#include "daemon/supervisor/node.h"

namespace redoubt {

// The dashboard, the metrics and the health checks. They change nothing and show no rows.
HttpListener::Handler MonitoringPages(const Node& node);

}  // namespace redoubt
