// The daemon's own messages, on standard error. Thread-safe.
#pragma once

#include <string_view>

namespace redoubt {

enum class Level { kDebug, kInfo, kWarning, kError };

// `database` is empty for the process as a whole. A warning or error that repeats is thinned out.
void Say(Level level, std::string_view database, std::string_view message);

}  // namespace redoubt
