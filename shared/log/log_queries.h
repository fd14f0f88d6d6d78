// Small questions put to a log.
#pragma once

#include "shared/log/log_reader.h"

namespace redoubt {

// Whether the log, flushed up to `end`, passes through `point`. Throws Fault::kNotKept if it starts later.
bool LogContains(const LogFolder& folder, LogPoint end, LogPoint point);

// The first commit after `lsa`, or nothing if there is none. It reads one segment at most. If that is
// damaged, it gives the last commit.
std::optional<Commit> CommitAfter(const LogFolder& folder, const LogState& flushed, Lsa lsa);

// What the log had said before the segment that starts at `segment`.
LogState StateAtSegment(const LogFolder& folder, Lsa segment);

// The start of the first segment, from the one that holds `from` on, that is not in format 1; else
// Lsa::Max().
Lsa EndOfFirstFormat(const LogFolder& folder, Lsa from);

// Whether any page, row or schema change lies in the segment of the commit at `commit`, before it.
bool SegmentHasChanges(const LogFolder& folder, Lsa commit);

}  // namespace redoubt
