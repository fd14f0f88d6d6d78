#pragma once

#include <functional>

#include "shared/log/log_reader.h"

namespace redoubt {

// Visits the page-change records of the commits that end after `from` and by `to`, the last first, each with
// the LSA of its commit. `from` lies between transactions. A transaction changes each page once, so the order
// within it does not matter.
void ForEachChangeBackwards(const LogFolder& log, Lsa from, Lsa to,
                            const std::function<void(const Record& record, Lsa commit)>& visit);

}  // namespace redoubt
