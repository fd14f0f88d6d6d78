#pragma once

#include "replica/peer_directory.h"

namespace redoubt {

struct UpstreamWishes {
  std::string cascade;    // If set, the address of a standby to stay with for as long as it will do.
  bool furthest = false;  // With no primary, take whoever has more log.
};

// Whom a standby with the history `ours` should follow, among the nodes that have just answered. Null if
// none.
const Sighting* ChooseUpstream(const LogState& ours, const std::vector<Sighting>& answers,
                               const UpstreamWishes& wishes);

}  // namespace redoubt
