#pragma once

#include "daemon/config/settings.h"

namespace redoubt {

inline constexpr std::uint64_t kConfigBytesMax = 4 * kMiB;

// Reads TOML: the node's options at the top, then a [[database]] table for each database. A database's
// option at the top is a default for all of them. Throws Fault::kUsage, naming the line.
ServeOptions ReadConfigFile(const Path& file);
// Only what a command needs to reach the daemon: its addresses and its keys.
NodeOptions ReadNodeContact(const Path& file);

}  // namespace redoubt
