// A filter's names held against the tables, since a typo could leak one.
#pragma once

#include "applier/rows/filter/table_filter.h"

namespace redoubt {

// Throws Fault::kUsage, suggesting the nearest, if a name without "*" matches nothing, and never did.
void CheckNames(const TableFilter& filter, const std::vector<TableOutline>& tables,
                const FormerNames& former);
// Throws Fault::kUsage if an excluded column is one that its table cannot do without.
void CheckColumnsCanGo(const TableFilter& filter, const std::vector<TableOutline>& tables);
// Those with "*" that match nothing.
std::vector<std::string> IdlePatterns(const TableFilter& filter, const std::vector<TableOutline>& tables);

}  // namespace redoubt
