#pragma once

#include <string>

#include "redoubt/v1/admin.pb.h"

namespace redoubt {

// In Prometheus's text format.
std::string MetricsText(const v1::NodeStatus& status);

}  // namespace redoubt
