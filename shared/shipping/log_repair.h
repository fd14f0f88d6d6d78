#pragma once

#include "shared/base/cancellation.h"
#include "shared/rpc/rpc.h"
#include "shared/store/store.h"

namespace redoubt {

// A segment that does not read through to where the next begins, or to the flushed end.
struct DamagedSegment {
  Lsa start, end;
  std::string error;
};

// Reads the whole log up to `flushed`. A missing segment counts as damage to the one before it.
std::vector<DamagedSegment> FindDamagedSegments(const LogFolder& log, Lsa flushed, const Progress& progress);

// Copies a peer's log, from the start of a segment, into an empty folder. Returns how far it came.
LogState FetchLog(Channel& peer, const std::string& database, std::uint64_t database_id, Lsa from, Lsa to,
                  const LogFolder& into, Cancellation& cancellation);

// Fetches that stretch from a peer, and writes it over ours, but only if it ends in the checksum that our own
// log goes on from. Throws if the peer does not have it.
void RepairSegment(Store& store, const DamagedSegment& damaged, LogPoint flushed, Channel& peer,
                   const std::string& database, Cancellation& cancellation);

// Appends what a peer has after the end of this log, up to `to`. Throws Fault::kDamaged if that is another
// log. Returns false, short of it, if that has a step-down or a change of the members.
bool ExtendLog(Log& log, Channel& peer, const std::string& database, Lsa to, Cancellation& cancellation);

}  // namespace redoubt
