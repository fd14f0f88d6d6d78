// What a filter has learned of the tables that it keeps back, in whole or in part. All names are folded.
#pragma once

#include <deque>
#include <map>

#include "applier/rows/filter/likeness.h"
#include "applier/rows/filter/table_filter.h"

namespace redoubt {

struct WatchedTable {
  // Why all of it is kept back. Stored: numbers are only ever added.
  enum Reason : std::uint8_t {
    kNone,
    kExcluded,    // By its own name.
    kRenamed,     // From an excluded name.
    kForerunner,  // It is to become `origin`.
    kContent,     // It takes its content from `origin`.
    kSuccessor,   // It appeared as `origin` vanished, or outlived it.
    kColumns,     // It has most of the columns of `origin`.
    kName,        // It has that name within its own.
  };

  // These suspicions end if it turns out to be another table, rebuilt.
  bool IsOnlyAlike() const { return reason >= kColumns; }
  bool HidesNothing() const { return reason == kNone && columns.empty(); }

  Reason reason = kNone;
  std::string origin;  // The name under which it, or the table whose rows it may hold, was excluded.
  Signature signature;
  std::string spelling;  // Its name, not folded.
  // The columns that are kept back, each with the excluded one whose values it may hold.
  std::map<std::string, std::string> columns;
  // Of one that is gone, and hid only columns: no new table is held against it any more. Its columns of that
  // time would make those that its heir has gained since look like renamed ones.
  bool is_stale = false;
  bool needs_columns = false;  // Its rows cannot be passed on without one of those.
};

struct FilterMemory {
  // Empty if it holds nothing.
  std::string Encode() const;
  // Throws Fault::kDamaged.
  static FilterMemory Decode(std::string_view bytes);

  // Takes over what was learned under an earlier filter, as far as `filter` still excludes it.
  void Adopt(const FilterMemory& earlier, const TableFilter& filter);
  // Notes a table whose name is free again, and forgets the least needed if there are many.
  void Bury(const std::string& name, WatchedTable table, const TableFilter& filter);
  const WatchedTable* FindGone(const std::string& name) const;
  // Adds the excluded names under which it has seen tables and columns.
  void AddOrigins(FormerNames& names) const;

  std::map<std::string, WatchedTable> present;
  // Oldest first. Those that hid nothing are here too, as a rebuilt table may come to take their name.
  std::deque<std::pair<std::string, WatchedTable>> gone;
};

}  // namespace redoubt
