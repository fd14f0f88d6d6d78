#pragma once

#include "daemon/config/parameter.h"
#include "daemon/options.h"

namespace redoubt {

Parameters ParametersOf(EtcdOptions& etcd);
// Checks the options together, and leaves each endpoint as HOST:PORT. Throws Fault::kUsage.
void Complete(EtcdOptions& etcd);

}  // namespace redoubt
