// Which columns of a table may hold an excluded column's values.
#pragma once

#include "applier/rows/filter/filter_memory.h"

namespace redoubt {

// Each with the excluded column that it descends from.
using HiddenColumnSet = std::map<std::string, std::string>;

// Adds those of `table` that go by the name of one that `prior` hides, or have that within their own. If the
// table is `prior` altered or rebuilt, also the new ones that stand in such a column's place, or all new ones
// if it has gone.
void InheritHiddenColumns(const TableOutline& table, const WatchedTable& prior, bool descends,
                          HiddenColumnSet& hidden);

// Adds the generated columns that are made from hidden ones.
void HideGeneratedColumns(const TableOutline& table, HiddenColumnSet& hidden);

// Whether a column is kept back, and not let through. `name` is its table's.
bool IsColumnHidden(const TableFilter& filter, const std::string& name, const WatchedTable& table,
                    const std::string& column);

// Whether the table's rows cannot be passed on without a column that is kept back.
bool NeedsHiddenColumn(const TableFilter& filter, const TableOutline& table, const WatchedTable& watched);

}  // namespace redoubt
