#pragma once

#include "shared/store/data_folder.h"

namespace redoubt {

// How far some pages of a file repeat what the log had in them before.
struct Returns {
  // Pages that equal one earlier version of themselves. One that has had that content more than once is
  // left out, since going back and forth is what the application does with it.
  std::vector<PageNumber> pages;
  std::size_t recurring = 0;     // Those left out.
  std::uint32_t steps_back = 0;  // The most commits that have changed one of them since.
  bool undo_one_commit = false;  // The same commit, and no other, has changed each of them since.
  bool has_salts = false;        // A commit came from the WAL that was asked about.
};

// Reads the page checksums of all snapshots, and as much of the log before `last` as is in proportion to the
// database. What is damaged counts as unknown. `pages` is ascending, and `present` has their checksums.
Returns FindReturns(const DataFolder& folder, const Commit& last, const std::vector<PageNumber>& pages,
                    const PageChecksums& present, std::uint64_t wal_salts, const Progress& progress);

}  // namespace redoubt
