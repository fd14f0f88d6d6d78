// A *gap* is what happened to a primary's file while no daemon captured it. It may be logged only if the file
// looks as SQLite would have left it by going forward. docs/recovery.md gives the rules, and their limits.
#pragma once

#include "shared/sqlite/header.h"
#include "shared/sqlite/wal_format.h"
#include "shared/store/data_folder.h"

namespace redoubt {

struct Gap {
  const DataFolder& folder;
  Commit last;  // The file is judged against this commit.
  PageView& present;

  // These are absent if the log cannot rebuild that commit, or the page size has changed.
  PageView* logged = nullptr;
  const PageChecksums* checksums = nullptr;  // Of `present`; absent too if frames explain all that differs.
  std::vector<PageNumber> differing;

  std::optional<HeaderCounters> counters;  // As the daemon last saw them, for want of `logged`.
  bool was_malformed = false;              // Likewise.
  bool file_is_unchanged = false;          // Since a clean stop: all that differs is in the -wal.
  bool was_at_rest = false;                // The daemon did not die inside a checkpoint.

  // The frames after `logged_frame` are what the -wal has of the gap.
  FrameMap frames;
  FrameNumber logged_frame = 0, last_frame = 0;
  std::uint64_t new_wal_salts = 0;  // 0 unless it has frames, and began after `last`.
  bool left_wal_mode = false;       // The daemon has just put it back.
  bool wal_holds_all = false;       // It is known that SQLite wrote nothing else.
};

// What speaks against it, to follow the file's name; empty if nothing does.
std::string ReviewGap(const Gap& gap, const Progress& progress);

}  // namespace redoubt
