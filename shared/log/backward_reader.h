#pragma once

#include "shared/base/progress.h"
#include "shared/log/log_reader.h"
#include "shared/log/page_change.h"

namespace redoubt {

// Visits the page changes of the commits that end after `from` and by `to`, the last commit first. `from`
// lies between transactions. A transaction changes each page once, so the order within it does not matter.
void ForEachChangeBackwards(const LogFolder& log, Lsa from, Lsa to, std::string_view what,
                            const Progress& progress, const ChangeVisitor& visit);

}  // namespace redoubt
