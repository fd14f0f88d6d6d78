#pragma once

#include "daemon/config/options.h"
#include "daemon/config/parameter.h"

namespace redoubt {

Parameters ProxyParametersOf(ProxyOptions& proxy, ApplicationOptions& application);
// Checks those options together. Throws Fault::kUsage.
void CompleteProxy(const ProxyOptions& proxy, const ApplicationOptions& application);

}  // namespace redoubt
