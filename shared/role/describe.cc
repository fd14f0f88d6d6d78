#include "shared/role/describe.h"

#include "shared/log/log_queries.h"

namespace redoubt {

WallTime TrueTime(const Store& store, Lsa lsa, WallTime logged, WallTime now) {
  return now - store.ages().Checked(lsa, now - logged);
}

std::optional<WallTime> WaitingSince(const Store& store, const LogState& state, Lsa lsa, WallTime now) {
  const std::optional<Commit> next = CommitAfter(store.folder().log(), state, lsa);
  return next ? std::optional(TrueTime(store, next->lsa, next->time, now)) : std::nullopt;
}

}  // namespace redoubt
