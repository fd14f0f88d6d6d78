// Whether every SQLite gives an expression the same value. What is not known to be safe counts as unsafe.
#pragma once

#include <string>

#include "applier/rows/schema/table_syntax.h"

namespace redoubt {

// These return a reason, such as "it calls strftime(), ...", or nothing if the value is sure.

// For an expression over one row of `table`. `affinity` is that of the column which takes its value.
std::string WhyExpressionMayVary(std::string_view expression, const TableSyntax& table,
                                 std::string_view affinity = "BLOB");
// For a CREATE VIEW, by its functions and operators alone.
std::string WhyViewMayVary(std::string_view sql);
// For any text that may have a COLLATE.
std::string WhyCollationIsUnknown(std::string_view sql);

bool IsBuiltInCollation(std::string_view folded);

}  // namespace redoubt
