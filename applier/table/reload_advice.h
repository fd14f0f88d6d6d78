#pragma once

#include <string>

namespace redoubt {

// The command that copies one table to this daemon's table replica again.
std::string ReloadCommandFor(const std::string& database, const std::string& table);

}  // namespace redoubt
