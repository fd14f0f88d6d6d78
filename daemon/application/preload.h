#pragma once

#include <functional>
#include <string>
#include <vector>

#include "shared/fs/file_system.h"

namespace redoubt {

// Throws if it is not to be found.
Path FindGuardLibrary();

// LD_PRELOAD with the guard in front of what it already holds. Throws if the library is not to be found.
std::string PreloadWithGuard();

// `redoubt run --exclusive`: runs `command` without the guard, and returns its exit status as a shell would.
// It hears this process's signals, and gets SIGTERM if this one dies, or once `abandon` is true.
int RunUnguarded(const std::vector<std::string>& command, const std::function<bool()>& abandon);

// `redoubt run`: replaces this process with `command`, guarded. Throws if it cannot.
[[noreturn]] void RunGuarded(const std::vector<std::string>& command);

}  // namespace redoubt
