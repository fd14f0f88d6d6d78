// What the election knows and says: of etcd, of its own node and of the others. docs/failover.md explains
// the protocol.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "primary/guard/guard_file.h"
#include "shared/log/payloads.h"

namespace redoubt {

using Members = std::vector<Member>;

inline bool SameNode(const Member& one, const Member& other) {
  return one.incarnation == other.incarnation && one.name == other.name;
}

inline bool Includes(const Members& members, const Member& member) {
  for (const Member& each : members) {
    if (SameNode(each, member)) return true;
  }
  return false;
}

// A database's entry in etcd. It changes only by compare-and-swap.
struct LeaderRecord {
  std::uint64_t database_id = 0;
  std::uint64_t version = 0;  // Grows with every change, also across a rebuild.
  std::uint32_t epoch = 0;
  Member leader;
  Members in_sync;  // The others that hold every acknowledged commit.
};

// One linearizable read of a database's keys.
struct EtcdState {
  std::string stored;                  // The record's bytes; empty if there are none.
  std::optional<LeaderRecord> record;  // Nothing if they are missing or malformed.
  std::int64_t leader_lease = 0;       // The lease that keeps the leader's key; 0 if the key is gone.
  bool paused = false;
};

struct EtcdRequest {
  enum class Kind { kRead, kGrant, kRenew, kSwap };
  Kind kind = Kind::kRead;
  std::int64_t lease = 0;
  // A swap stores `record` and puts the leader's key under `lease`, if the stored bytes are `expected`.
  std::string expected;
  bool only_if_vacant = false;
  LeaderRecord record;
};

struct EtcdReply {
  std::int64_t lease = 0;  // After a grant or a renewal; 0 if it has expired.
  bool swapped = false;
  EtcdState state;  // After a read or a swap.
};

// What one node tells another, as a poll or as the answer to one.
struct PeerReport {
  Member node;
  std::uint64_t database_id = 0;
  std::uint64_t version = 0;  // The highest record version that it has heard of.
  std::uint32_t epoch = 0;
  Lsa flushed;
  unsigned priority = 0;
  bool primary = false;    // Of `epoch`, by its own log.
  bool serving = false;    // A primary that can acknowledge.
  bool candidate = false;  // A standby that could stand.
  bool standing = false;
  // In a primary's poll: for how long the standby should not stand. In the answer: the same, if it agrees.
  Duration promise{};
};

struct FollowerProgress {
  Member node;
  bool connected = false;
  Lsa flushed;
};

// The node as it is now, with the previous Decision's `wait_for` in force.
struct NodeView {
  Member self;
  std::uint64_t database_id = 0;  // 0 while it has no log.
  std::uint32_t epoch = 0;        // The last in its log.
  Lsa flushed;
  Members members;  // As in the flushed log.

  bool primary = false;
  bool working = false;  // Not failed, seeding or rewinding.
  bool delayed = false;
  bool successor = false;  // Its log ends in a step-down that names it.
  bool forced = false;     // `promote --force` is waiting.
  // Decision::stand_on, once that is durable and the node has stopped following.
  std::uint64_t stood_on = 0;
  std::vector<FollowerProgress> followers;
};

// The state that the node should be in. The requests go out only once the rest is in force.
struct Decision {
  // A primary acknowledges only before this time, and only what all of `wait_for` have flushed.
  BootTime lead_until{};
  Members wait_for;
  Members in_sync;  // Those of `wait_for` that count towards `min_in_sync`.

  std::uint64_t stand_on = 0;    // If not 0, follow no one: a swap to this record version may be under way.
  std::uint32_t open_epoch = 0;  // If not 0, this node has won that epoch.
  std::string leader_address;    // Of a later epoch's primary.

  std::optional<EtcdRequest> request;
  Members poll;
  Duration wake_after{};
};

}  // namespace redoubt
