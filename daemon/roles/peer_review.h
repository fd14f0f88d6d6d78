#pragma once

#include <map>

#include "daemon/database/site.h"

namespace redoubt {

// What a primary makes of the nodes that it has heard from.
struct Verdict {
  bool confirmed = false;     // Some member knows of no later epoch.
  std::optional<Peer> newer;  // One that does.
  std::string alarm;          // One has data that this node should have, and lacks.
};

class PeerReview {
 public:
  explicit PeerReview(Site& site) : site_(site) {}

  Verdict Review(const LogState& ours);

 private:
  std::string AlarmAbout(const Peer& peer, const LogState& ours);

  Site& site_;
  const Instant since_ = Now();
  std::map<std::string, LogPoint> matched_;  // Each peer's end, when last found in our log.
};

}  // namespace redoubt
