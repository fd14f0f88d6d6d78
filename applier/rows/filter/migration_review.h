#pragma once

#include "applier/rows/filter/hidden_columns.h"

namespace redoubt {

enum class Rigor {
  kAllSigns,
  // For tables that were there before the reader began, when a likeness is most often chance: only a rename,
  // content, succession, most columns and the name, or most columns and at least three.
  kStrongSigns,
  kBackwards,  // The same for a migration that is undone, and succession needs a column in common.
  kNoSigns,
};

// Tables that are to become excluded, in whole or in part, by their folded names.
using Forerunners = std::map<std::string, WatchedTable>;

// Whether the user has let a table through that would be withheld.
bool IsLetThrough(const TableFilter& filter, const std::string& name, const WatchedTable& table);

// Brings `memory` past one commit's changes to tables. In doubt it withholds.
void ReviewMigration(const TableFilter& filter, const Migration& migration, Rigor rigor,
                     const Forerunners& forerunners, FilterMemory& memory);

}  // namespace redoubt
