#pragma once

#include "applier/rows/filter/outline.h"
#include "applier/rows/schema/schema.h"

namespace redoubt {

// Notes for each column after `migration` the other columns of its tables whose values it has, by their first
// rows. Definitions alone cannot tell a dropped column from one that took its neighbour's name.
void FindMovedValues(const DatabasePages& old_pages, const Schema& before, const DatabasePages& new_pages,
                     const Schema& after, Migration& migration);

}  // namespace redoubt
