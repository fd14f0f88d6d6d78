#pragma once

#include "applier/rows/filter/filter_memory.h"

namespace redoubt {

enum class Rigor {
  kAllSigns,
  // For tables that were there before the reader began, when a likeness is most often chance: only a rename,
  // content, succession, most columns and the name, or most columns and at least three.
  kStrongSigns,
};

// Whether the user has let a table through that would be withheld.
bool IsLetThrough(const TableFilter& filter, const std::string& name, const WatchedTable& table);

// Whether a column of it is kept back, and not let through.
bool IsColumnHidden(const TableFilter& filter, const std::string& name, const WatchedTable& table,
                    const std::string& column);

// Brings `memory` past one commit's changes to tables. In doubt it withholds.
void ReviewMigration(const TableFilter& filter, const Migration& migration, Rigor rigor,
                     FilterMemory& memory);

}  // namespace redoubt
