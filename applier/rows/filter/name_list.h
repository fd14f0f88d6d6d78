#pragma once

#include "applier/rows/filter/table_filter.h"

namespace redoubt {

// Reads what was given to one option, and to its twin for files. A dot outside quotes comes before a column
// if `has_columns` is set, and else is part of the name. Throws Fault::kUsage.
Patterns ReadPatterns(const std::string& option, const std::vector<std::string>& lists,
                      const std::vector<Path>& files, bool has_columns);

}  // namespace redoubt
