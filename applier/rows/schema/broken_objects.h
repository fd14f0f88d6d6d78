#pragma once

#include <set>

#include "applier/rows/schema/schema.h"

namespace redoubt {

// SQLite refuses to rename or drop anything in a table while any view or trigger is broken. Returns those of
// `objects`, the tables, views and triggers that will be there at the time, which it might refuse it for.
std::set<const SchemaObject*> FindBrokenObjects(const std::vector<const SchemaObject*>& objects);

}  // namespace redoubt
