// What an archive joins, and what it gives up. Decisions only.
#pragma once

#include <functional>

#include "shared/archive/catalog.h"

namespace redoubt {

inline constexpr std::size_t kObjectsWorthJoining = 32;

// Runs of objects, each to be replaced by one. A byte is joined only a few times, since an object waits until
// those after it are several times its size, or nothing more can follow.
std::vector<std::vector<LogObject>> PlanJoins(const std::vector<Stretch>& stretches);

// Whether those stretches have all of its bytes, in objects that any branch which needs it can use too.
bool IsReplaced(const LogObject& object, const std::vector<Stretch>& stretches);

// The objects that no commit of the window needs, in an order that leaves the rest restorable throughout.
// `is_old` says whether the commit at an LSA is sure to be older than the window.
std::vector<std::string> PlanPruning(const Catalog& catalog, const std::vector<Stretch>& stretches,
                                     const std::function<bool(Lsa)>& is_old);

}  // namespace redoubt
