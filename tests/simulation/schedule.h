#pragma once

#include "simulated_node.h"

namespace redoubt::simulation {

struct Verdict {
  bool two_leaders = false;           // Two nodes allowed writes to one database at once.
  bool lost_commit = false;           // An acknowledged one, from the log of the last primary.
  bool too_few_disks = false;         // A commit was acknowledged with fewer copies than the operator chose.
  bool split_group = false;           // Two nodes allowed writes to databases of one group.
  bool copy_took_part = false;        // A clone led, or disturbed the primary.
  bool two_logs_of_an_epoch = false;  // Two nodes had different records at one place in it.
  bool stuck = false;  // With the faults over, the nodes did not all get one log, in sync, and commit.

  Mode mode = Mode::kAsync;
  int databases = 0;
  int epochs_opened = 0;
  int rescues = 0;    // How often a node took acknowledged commits from the archive.
  std::string story;  // The faults, and how the nodes ended up.

  // The names of those that are set; empty if all is well.
  std::string Findings() const;
};

// Runs two to four nodes with one to three databases, their clients and their operator through the faults
// that `seed` chooses, and then ends the faults.
Verdict PlaySchedule(std::uint64_t seed, Sabotage sabotage);

}  // namespace redoubt::simulation
