#pragma once

#include <functional>

#include "daemon/config/settings.h"

namespace redoubt {

// `redoubt serve`: runs until a signal or its application ends it, and returns the exit status. It must be
// called before any thread starts.
//
// SIGHUP reloads the keys. With `reconfigurable`, it also calls `load` again, and a database that cannot
// start is only reported. Without, it ends the daemon.
int RunDaemon(const std::function<ServeOptions()>& load, bool reconfigurable);

// Throws if a database, a key or credentials that the options name would stop a start. It makes no request,
// and changes nothing.
void CheckStart(const ServeOptions& options);

}  // namespace redoubt
