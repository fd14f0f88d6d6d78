#pragma once

#include <csignal>
#include <cstdlib>
#include <string_view>

namespace redoubt {

// Marks a step between two durable changes. The fault campaign sets REDOUBT_CRASH_AT to die exactly there.
inline void CrashPoint(std::string_view name) {
  static const char* const chosen = std::getenv("REDOUBT_CRASH_AT");
  if (chosen != nullptr && name == chosen) std::raise(SIGKILL);
}

}  // namespace redoubt
