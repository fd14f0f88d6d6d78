#include "applier/rows/schema/same_schema.h"

#include <algorithm>

#include "applier/rows/schema/schema.h"

namespace redoubt {

bool HaveSameSchema(PageView& one, PageView& other) {
  try {
    const Schema first((DatabasePages(one))), second((DatabasePages(other)));
    return std::ranges::equal(
        first.objects(), second.objects(),
        [](const SchemaObject& a, const SchemaObject& b) { return a.root == b.root && a.sql == b.sql; });
  } catch (const Unreadable&) {
    return false;
  }
}

}  // namespace redoubt
