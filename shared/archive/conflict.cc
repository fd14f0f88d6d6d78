#include "shared/archive/conflict.h"

#include "shared/base/outcome.h"
#include "shared/log/log_queries.h"

namespace redoubt {

std::optional<bool> IsPartOf(const LogObject& object, const LogFolder& log, const LogState& flushed) {
  if (object.to.lsa > ShareOfEpoch(*flushed.lineage, object.epoch, object.epoch_id)) return false;
  std::optional<bool> contained;
  std::ignore = LossIn([&] { contained = LogContains(log, flushed.end, object.to); });
  return contained;
}

Conflict FindConflict(const Catalog& catalog, const LogFolder& log, const LogState& flushed) {
  const std::uint32_t own = flushed.lineage->current().number;
  if (std::ranges::any_of(catalog.logs, [&](const auto& entry) { return entry.second.epoch > own; }))
    return Conflict::kLaterEpoch;
  // A checksum vouches for all before it, so the last object stands for all that the trace uses.
  const std::vector<Stretch> stretches = Trace(catalog, *flushed.lineage);
  std::vector<LogObject> suspects = UnusedLog(catalog, stretches);
  if (!stretches.empty()) suspects.push_back(stretches.back().spans.back().object);
  const auto is_foreign = [&](const LogObject& object) {
    return object.epoch == own && !IsPartOf(object, log, flushed).value_or(true);
  };
  return std::ranges::any_of(suspects, is_foreign) ? Conflict::kSameEpoch : Conflict::kNone;
}

}  // namespace redoubt
