// A replay may start from a restored database, whose definitions are the source's own. The log's first
// statements make them portable, without the shell having to understand them.
#pragma once

#include "applier/rows/schema/portable_schema.h"

namespace redoubt {

struct BaseAdaptation {
  std::vector<std::string> schema_writes;  // Run first, under writable_schema.
  std::vector<std::string> statements;
};

// `existing` has a kCreate of each object, tables first and triggers last. `schema` learns of them.
BaseAdaptation AdaptBase(const std::vector<SchemaChange>& existing, PortableSchema& schema);

}  // namespace redoubt
