// Whom a standby takes its log from, and a table replica its rows.
#pragma once

#include "shared/shipping/peer_directory.h"

namespace redoubt {

struct UpstreamWishes {
  std::string cascade;    // If set, the address of a standby to stay with for as long as it will do.
  bool furthest = false;  // With no primary, take whoever has more log.
};

// Whom a standby with the history `ours` should follow, among the nodes that have just answered. Null if
// none.
const Sighting* ChooseUpstream(const LogState& ours, const std::vector<Sighting>& answers,
                               const UpstreamWishes& wishes);

// The sources that have failed a follower, and when each is worth another try. For one thread.
class SourceRota {
 public:
  // The pause grows with `trouble`, the time that has been lost. Returns the pause before the next try.
  Duration NoteFailure(const std::string& address, const Error& error, Duration trouble);
  bool IsResting(const std::string& address) const;

  // For a follower that has no log to compare: `preferred` unless it has failed, and then the others in turn.
  std::string Next(const std::string& preferred, const std::vector<std::string>& others) const;

 private:
  struct Failure {
    Instant at = Instant::min(), rests_until = Instant::min();
  };
  Failure FailureOf(const std::string& address) const;

  std::map<std::string, Failure> failures_;
};

}  // namespace redoubt
