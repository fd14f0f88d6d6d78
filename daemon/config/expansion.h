#pragma once

#include <string>

#include "shared/fs/file_system.h"

namespace redoubt {

// Replaces ${NAME} with that variable, ${file:PATH} with the one line of that file, and $${ with ${. What it
// puts in is not looked at again. A relative path starts at `folder`. Throws Fault::kUsage.
std::string Expand(std::string_view text, const Path& folder);

}  // namespace redoubt
