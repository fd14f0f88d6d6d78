// ALTER TABLE statements are guessed from two definitions, and believed only if SQLite then gives the second.
#pragma once

#include <set>

#include "applier/rows/schema/schema.h"

namespace redoubt {

inline constexpr std::size_t kNoField = SIZE_MAX;

struct AlterGuess {
  std::vector<std::string> statements;  // On columns, under the table's new name.
  std::vector<std::size_t> old_fields;  // For each column of the new layout, its place in an old record.
  bool moves_fields = false;            // A column is dropped, so equal bytes need not be equal rows.
  bool rewrites_others = false;         // A column is renamed or dropped.
  std::set<std::string> kept_indexes;   // Those that the statements leave as they are to be.
};

// Nothing if the table must be made afresh.
std::optional<AlterGuess> GuessAlter(const Schema& before, const SchemaObject& old_table, const Schema& after,
                                     const SchemaObject& new_table);

}  // namespace redoubt
