// Where in a node's log a reader of changes begins.
#pragma once

#include "applier/history/history.h"

namespace redoubt {

// The last commit by `position`, which may be any LSA that a command prints. Throws Fault::kUsage inside a
// record, kRefused in an abandoned epoch, kNotKept, or kUnreachable if this log has yet to come that far.
Commit CommitByPosition(const History& history, EpochLsa position);

// The last commit before that time, or without one the oldest that the log goes on from. Throws
// Fault::kNotKept if later ones are gone too.
Commit CommitBeforeTime(const History& history, std::optional<WallTime> since);

}  // namespace redoubt
