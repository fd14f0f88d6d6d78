// What `status` says of a database's place in its cluster.
#pragma once

#include "shared/decision/record.h"

namespace redoubt {

// Why a node does not lead under an arbiter, or could not take over.
enum class Obstacle {
  kNone,
  kNoLog,
  kNoArbiter,
  kArbiterFull,
  kUnrelated,
  kRecordLost,
  kNotWorking,
  kNotWhole,
  kDeposed,
  kDelayed,
  kNotInSync,
  kOutOfTouch,
  kNoArchive,
  kPaused,
};

struct ElectionStanding {
  Obstacle obstacle = Obstacle::kNone;
  std::string explanation;  // Empty if it takes what the caller knows of the arbiter.
  bool unhealthy = false;
  bool reachable = false, paused = false;
  bool archived = false;  // The record names the archive for every database.
  Duration lease_left{};
  // The record, as last read.
  std::string leader;  // Empty while no node holds the lease.
  std::uint32_t epoch = 0;
  std::vector<std::string> in_sync;
};

struct Standing {
  std::string_view state;
  std::string problem;         // It outranks whatever the role has to say.
  std::string lesser_problem;  // It does not.
  unsigned min_in_sync = 0;
  std::vector<std::string> undiallable;  // The addresses of members whose last poll failed.
};

}  // namespace redoubt
