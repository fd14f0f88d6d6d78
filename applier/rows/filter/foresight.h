// A filter names tables and columns as they are called now, but a reader may begin where they had other
// names.
#pragma once

#include "applier/rows/filter/migration_review.h"

namespace redoubt {

// For each of `migrations`, which lead to `tables`: those that it leaves behind and that are to become
// excluded, in whole or in part. It finds them by reviewing the migrations backwards.
std::vector<Forerunners> FindForerunners(const TableFilter& filter, const std::vector<TableOutline>& tables,
                                         const std::vector<Migration>& migrations);

}  // namespace redoubt
