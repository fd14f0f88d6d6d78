#pragma once

#include "shared/sqlite/database_file.h"
#include "shared/store/store.h"

namespace redoubt {

// Connections to standbys notice a change of schema only by a cookie that they have not seen. So a file that
// is to follow the log's last commit gets a higher cookie, if its own is lower or stands for another schema.
void AdvanceSchemaCookie(DatabaseFile& file, const Store& store);

}  // namespace redoubt
