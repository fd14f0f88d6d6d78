#pragma once

#include "daemon/config/settings.h"

namespace redoubt {

Parameters ProxyParametersOf(ProxyOptions& proxy, ApplicationOptions& application);
// Checks those options together. Throws Fault::kUsage.
void CompleteProxy(NodeOptions& node);

}  // namespace redoubt
