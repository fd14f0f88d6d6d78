// Version 0.1.0 made the source's definitions as they came, and let this SQLite compute their values.
#pragma once

#include "applier/rows/schema/portable_schema.h"

namespace redoubt {

// Whether an object that it made would be made otherwise now. `schema` has Assumed the replica's tables.
bool IsOutdated(SchemaChange::Object kind, const std::string& name, const std::string& sql,
                const PortableSchema& schema);

}  // namespace redoubt
