// What an arbiter keeps for a group, and how it is asked.
#pragma once

#include <optional>

#include "shared/decision/members.h"

namespace redoubt {

// One database in its group's record.
struct Seat {
  std::uint64_t database_id = 0;
  std::uint32_t epoch = 0;
  std::uint64_t leader_incarnation = 0;
  // The standbys that hold all of its acknowledged commits. One that is still seeding this database is left
  // out here, and may be in the other seats.
  Members in_sync;
  // If set, the archive holds all of them too, and had come this far when the record was written. Any node
  // may then win, and takes the archive's log before it opens its epoch.
  Lsa archived;
  friend bool operator==(const Seat&, const Seat&) = default;
};

// It changes only by compare-and-swap.
struct LeaderRecord {
  std::uint64_t version = 0;  // Grows with every change, also across a rebuild.
  std::string leader, address;
  std::vector<Seat> seats;  // In the order of their ids.
  Duration ttl{};           // In a bucket, that of the leader's lease.

  const Seat* Find(std::uint64_t database_id) const;
  std::uint32_t epoch() const;
  // The standbys that are in sync in every seat.
  Members InSync() const;
};

// One linearizable read of a group's keys.
struct ArbiterState {
  std::string stored;                  // The record's bytes; empty if there are none.
  std::optional<LeaderRecord> record;  // Nothing if they are missing or malformed.
  bool unrelated = false;              // There is none, and another database has this one's name.
  std::int64_t leader_lease = 0;       // The lease that keeps the leader's key; 0 if the key is gone.
  bool challenged = false;             // A bucket has this in its place. ArbiterSession explains it.
  bool paused = false;
};

struct ArbiterRequest {
  enum class Kind { kRead, kGrant, kRenew, kSwap, kChallenge };
  Kind kind = Kind::kRead;
  std::int64_t lease = 0;
  // A swap stores `record` and puts the leader's key under `lease`, if the stored bytes are `expected`. In a
  // bucket, a renewal and a challenge store it likewise, and only a challenge marks it.
  std::string expected;
  bool only_if_vacant = false;
  LeaderRecord record;
};

struct ArbiterReply {
  std::int64_t lease = 0;  // After a grant or a renewal; 0 if it has expired.
  bool swapped = false;
  ArbiterState state;  // After all but etcd's grants and renewals.
};

}  // namespace redoubt
