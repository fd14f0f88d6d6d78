// Outlines, as read from a schema.
#pragma once

#include "applier/rows/filter/outline.h"
#include "applier/rows/schema/table_pairing.h"

namespace redoubt {

std::vector<TableOutline> OutlineTables(const Schema& schema);

// The steps of those `pairs` that a filter may think differently of afterwards.
Migration OutlineMigration(const DatabasePages& old_pages, const Schema& before,
                           const DatabasePages& new_pages, const Schema& after,
                           const std::vector<TablePair>& pairs);

}  // namespace redoubt
