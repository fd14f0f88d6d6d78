#pragma once

#include "daemon/election/elector.h"

namespace redoubt::simulation {

struct Verdict {
  bool two_primaries = false;
  bool lost_commit = false;  // An acknowledged one, from the log of the last primary.
  bool recovered = false;    // With the faults over, all nodes have one log, are in sync, and commit.
  int epochs_opened = 0;
  std::string story;  // The faults, and how the nodes ended up.
};

// Runs two to four nodes and their clients through the faults that `seed` chooses, then ends the faults.
Verdict PlaySchedule(std::uint64_t seed, Sabotage sabotage);

}  // namespace redoubt::simulation
