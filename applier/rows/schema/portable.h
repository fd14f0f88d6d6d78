// Single definitions of the source's, made fit for another SQLite. See docs/schemas.md.
#pragma once

#include "applier/rows/schema/table_syntax.h"

namespace redoubt {

// A replay keeps more of the source's schema than a replica, since it only has to end with the right rows.
enum class Destination { kReplica, kReplay };

struct PortableTable {
  // False for one whose value has to be written.
  bool Computes(std::string_view column) const;

  std::string sql;
  TableSyntax syntax;                 // Of `sql`.
  std::vector<std::string> left_out;  // Sentences that start with the table's name.
  std::set<std::string> unlike;       // Folded columns that are gone, or compare otherwise.
};

// Stores the same columns under the same key.
PortableTable MakePortable(std::string_view name, std::string_view create_table_sql, Destination destination);

// These return why the object is left out, or nothing if it can be made, once without its digit separators.
// `table` is null if its definition is not known.
std::string WhyIndexIsLeftOut(std::string_view sql, const PortableTable* table);
std::string WhyViewIsLeftOut(std::string_view sql, Destination destination);
std::string WhyTriggerIsLeftOut(std::string_view sql);
std::string WhyDependent(std::string_view needed);

// The definition without those columns, none of them in the key, and without the constraints that mention
// them. A virtual column that is computed from one goes too, and a stored one becomes plain.
std::string WithoutColumns(std::string_view create_table_sql, const std::set<std::string>& folded_columns);

}  // namespace redoubt
