#pragma once

#include <string>
#include <vector>

#include "shared/fs/file_system.h"

namespace redoubt {

// The other processes that have a connection to a database in WAL mode, as far as this one can see them.
std::vector<int> LockHolders(const Path& database);

// "1234 (python3)".
std::string DescribeProcess(int process);

}  // namespace redoubt
