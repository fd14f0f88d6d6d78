#pragma once

#include "shared/sqlite/page.h"

namespace redoubt {

// Whether a connection that knows one database's schema would read the other rightly. False if either
// schema is unreadable.
bool HaveSameSchema(PageView& one, PageView& other);

}  // namespace redoubt
