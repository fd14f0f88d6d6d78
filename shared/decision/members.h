#pragma once

#include <algorithm>
#include <vector>

#include "shared/log/payloads.h"

namespace redoubt {

using Members = std::vector<Member>;

inline bool SameNode(const Member& one, const Member& other) {
  return one.incarnation == other.incarnation && one.name == other.name;
}

inline bool Includes(const Members& members, const Member& member) {
  return std::ranges::any_of(members, [&](const Member& each) { return SameNode(each, member); });
}

// A standby that streams this node's log, or did.
struct FollowerProgress {
  Member node;
  bool connected = false;
  bool seeded = false;   // It has a database to apply the log to.
  bool leaving = false;  // It is stopping on purpose.
  Lsa flushed;
  Lsa received;  // It shows that a large record is on its way.
};

}  // namespace redoubt
