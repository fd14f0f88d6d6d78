#pragma once

#include <map>

#include "daemon/election/facts.h"
#include "primary/shipping/followers.h"

namespace redoubt {

// Decides whom a primary records as members and, without etcd, which of them are in sync. It does no I/O.
//
// A standby is waited for before it is recorded as in sync, and recorded as out before the waiting ends. So
// each one that the log names has every acknowledged commit.
class Roster {
 public:
  // `self` is the primary.
  Roster(Member self, bool sync, bool elects)
      : self_(std::move(self)), sync_(sync), elects_(elects), keeps_in_sync_(sync && !elects) {}

  // What the log should say. `flushed` is its end, read while the last result of Awaited was in force.
  Membership Review(const Membership& logged, const std::vector<Follower>& followers, Lsa flushed);

  // These take what the log does say.
  Members InSync(const Membership& logged) const;
  Members Awaited(const Membership& logged) const;

  bool AnyJoining() const { return !joining_.empty(); }

 private:
  struct Joiner {
    enum Stage { kApproaching, kAwaited, kCatchingUp };
    std::uint64_t incarnation = 0;
    Stage stage = kApproaching;
    Lsa target;
  };

  // True once it has all that was acknowledged without it.
  bool Advance(const Follower& follower, Lsa flushed);

  const Member self_;
  const bool sync_, elects_, keeps_in_sync_;
  std::map<std::string, Joiner> joining_;
};

}  // namespace redoubt
