// How a database's tables came to have their names. It outlives the log, so that a filter can follow a table
// through renames and rebuilds that the log no longer has. It holds names, and no rows.
//
//   file := checksum:u64 version:u8 database_id:u64 through cookie:u32 (position migration)*
#pragma once

#include "applier/history/history_view.h"
#include "applier/rows/filter/outline.h"

namespace redoubt {

class TableHistory {
 public:
  struct Step {
    EpochLsa position;
    std::string migration;  // Encoded. The first step makes all the tables that were there by then.
  };

  // What the folder has stored, less what a promotion has abandoned. Empty if that is missing or damaged.
  static TableHistory Load(const History& history);
  // Brings what is stored up to a snapshot's commit, before the log that precedes it can go.
  static void Record(const History& history, const Commit& commit);

  // Reads the log as far as `until`, opening a view only if the schema changed there. Where it cannot, as
  // across a rebase, one step leads from the last known tables to the next.
  void Extend(const History& history, const Commit& until);

  const std::vector<Step>& steps() const { return steps_; }
  Lsa through() const { return through_.lsa; }
  std::vector<TableOutline> TablesAt(Lsa lsa) const;
  FormerNames AllNames() const;

 private:
  class Observer;

  void Add(const Commit& commit, const Migration& migration);
  // The step from the last known tables, going by their names alone.
  void Leap(const Commit& commit, const std::vector<TableOutline>& tables);
  void Save(const History& history);

  std::vector<Step> steps_;
  EpochLsa through_;
  std::optional<std::uint32_t> cookie_;  // The schema's, at `through_`.
};

}  // namespace redoubt
