// Small questions put to a log.
#pragma once

#include "shared/log/log_reader.h"

namespace redoubt {

// Whether the log, flushed up to `end`, passes through `point`. Throws Fault::kNotKept if it starts later.
bool LogContains(const LogFolder& folder, LogPoint end, LogPoint point);

// When the first commit after `lsa` was made, or nothing if there is none. It reads only a little: if that
// does not tell, the time is that of the last commit.
std::optional<WallTime> TimeOfCommitAfter(const LogFolder& folder, const LogState& flushed, Lsa lsa);

}  // namespace redoubt
