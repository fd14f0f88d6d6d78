#pragma once

#include "applier/history/page_store.h"
#include "shared/store/data_folder.h"

namespace redoubt {

// A log with its snapshots, from which any kept state of the database can be had. It needs no daemon and no
// database file.
struct History {
  // The snapshots that lead to the state at `lsa`, forwards or backwards, the nearest first. Only a rebase,
  // or a first snapshot that is yet to be taken, leaves a kept state without one.
  std::vector<Snapshot> SnapshotsLeadingTo(Lsa lsa) const;
  // The last commit by `lsa`, which lies between records. Its LSA is 0 if there is none.
  Commit CommitBy(Lsa lsa) const;
  // The oldest commit whose state the log leads back to. It may be gone from the log itself.
  std::optional<Commit> OldestCommit() const;
  // Where the log goes on from such a commit. Throws Fault::kNotKept.
  Lsa PlaceAfter(const Commit& commit) const;

  DataFolder folder;
  Scratch scratch;
  std::function<LogState()> flushed;
  // Keeps the log from there on, and its snapshots, for as long as its result lives.
  std::function<std::shared_ptr<const void>(Lsa)> pin = [](Lsa) { return nullptr; };
  // Long work reports here, and is stopped by what it throws.
  Progress progress = IgnoreProgress;
};

}  // namespace redoubt
