#pragma once

#include "shared/archive/catalog.h"
#include "shared/log/log_reader.h"

namespace redoubt {

// How another writer's objects stand to a primary's log.
enum class Conflict {
  kNone,
  kLaterEpoch,
  kSameEpoch,  // They have its epoch's number, and are not of this log.
};

// `flushed` is the state of `log`, read after the archive was listed.
Conflict FindConflict(const Catalog& catalog, const LogFolder& log, const LogState& flushed);

// Whether that log passes through the object's end. Nothing if it cannot tell any more.
std::optional<bool> IsPartOf(const LogObject& object, const LogFolder& log, const LogState& flushed);

}  // namespace redoubt
