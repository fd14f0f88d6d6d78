#pragma once

#include "daemon/config/options.h"
#include "daemon/config/parameter.h"

namespace redoubt {

Parameters ParametersOf(EtcdOptions& etcd);
// Checks the options together, and leaves each endpoint as HOST:PORT. Throws Fault::kUsage.
void Complete(EtcdOptions& etcd);

}  // namespace redoubt
