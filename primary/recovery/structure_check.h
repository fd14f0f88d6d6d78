#pragma once

#include <set>
#include <string>

#include "shared/base/progress.h"
#include "shared/sqlite/page.h"

namespace redoubt {

// Walks every tree, overflow chain and free page, and says what SQLite could not have written. Unlike
// `integrity_check` it reads no SQL, so it suits any schema and any version. It stops after some faults.
std::set<std::string> FindStructuralFaults(PageView& database, const Progress& progress);

}  // namespace redoubt
