// Turns the differing pages of one table into its net row changes.
#pragma once

#include "applier/rows/decoder/page_map.h"
#include "applier/rows/decoder/spill.h"
#include "applier/rows/decoder/table_row.h"

namespace redoubt {

class TableDiffer {
 public:
  struct Job {
    const DatabasePages &before, &after;
    const PageMap::Difference& pages;
    TableShape& shape;
    std::span<const std::size_t> old_fields;  // Empty unless the table was altered.
    bool equal_cells_are_equal_rows;
  };

  // `emit` is where `out` sends its payloads.
  TableDiffer(const Scratch& scratch, PageMap& map, ChangeEncoder& out, const EmitPayload& emit)
      : scratch_(scratch), map_(map), out_(out), emit_(emit), deferred_(scratch) {}

  void set_detail(Detail detail) { detail_ = detail; }

  // Returns the greatest rowid that an INSERT will bring, if any. Throws Unreadable, between whole rows.
  std::optional<std::int64_t> Run(const Job& job);

 private:
  class Cursor;

  void JoinByRowid();
  void JoinByKey();
  void ForEachUnmatched(const auto& on_old, const auto& on_new, bool note_kept);
  bool IsUnchanged(const Cursor& old_row, const Cursor& new_row) const;
  void NoteKept(const Cursor& new_row);
  TableRow LoadOld(const Cell& cell);
  TableRow LoadNew(const Cursor& cursor);
  void Write(ChangeEncoder& out, RowAction action, std::int64_t rowid, TableRow& row);
  void Update(std::int64_t rowid, TableRow old_row, TableRow new_row);

  Scratch scratch_;
  PageMap& map_;
  ChangeEncoder& out_;
  const EmitPayload& emit_;
  DeferredRows deferred_;

  Detail detail_ = Detail::kWhole;
  const Job* job_ = nullptr;
  ChangeEncoder* inserts_ = nullptr;
  std::optional<std::int64_t> greatest_inserted_;
  StoredRecord old_record_, new_record_;
  std::vector<std::size_t> changed_columns_;
};

}  // namespace redoubt
