#pragma once

#include "daemon/config/options.h"
#include "daemon/config/parameter.h"

namespace redoubt {

Parameters FailoverParametersOf(DatabaseOptions& database);
// Checks those options together, and leaves each endpoint as HOST:PORT. Throws Fault::kUsage.
void CompleteFailover(DatabaseOptions& database);

}  // namespace redoubt
