#pragma once

#include <string>
#include <vector>

#include "shared/fs/file_system.h"

namespace redoubt {

// Throws if it is not to be found.
Path FindGuardLibrary();

// LD_PRELOAD with the guard in front of what it already holds. Throws if the library is not to be found.
std::string PreloadWithGuard();

// `redoubt run`: replaces this process with `command`, guarded. Throws if it cannot.
[[noreturn]] void RunGuarded(const std::vector<std::string>& command);

}  // namespace redoubt
