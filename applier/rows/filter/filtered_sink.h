#pragma once

#include "applier/rows/change.h"
#include "applier/rows/filter/verdicts.h"

namespace redoubt {

SchemaChange DropOf(const TableOutline& table);

// Passes on the changes that `verdicts` let through, less the columns that they keep back, and shows them
// each migration.
class FilteredSink final : public ChangeSink {
 public:
  FilteredSink(Verdicts& verdicts, ChangeSink& next) : verdicts_(verdicts), next_(next) {}

  void Outline(std::string_view migration) override;
  void Schema(const SchemaChange& change) override;
  void Table(const TableLayout& table) override;
  void Row(const RowChange& change) override;

  struct Outcome {
    bool migrated = false;
    Names to_copy;  // Subjects that the reader is to have from now on, though nothing of them was passed on.
  };
  Outcome EndCommit();

 private:
  // What the reader had of a table that the commit in hand changes.
  struct Former {
    bool passed = false;
    bool goes_on = false;  // It keeps that table, and follows the changes to it.
  };

  Former FormerOf(std::string_view table, std::string_view subject) const;
  bool PassesNow(const std::string& table, const std::string& subject) const;
  bool ObjectPasses(const SchemaChange& change) const;
  void TableChange(const SchemaChange& change);

  Verdicts& verdicts_;
  ChangeSink& next_;

  // Of the table whose rows are coming.
  bool rows_pass_ = false;
  std::vector<std::size_t> kept_columns_;  // Empty if all are.
  TableLayout narrowed_;
  std::vector<Value> old_row_, new_row_;

  // Of the commit in hand, by folded names.
  std::map<std::string, Former> former_;
  std::map<std::string, std::string> arriving_;  // Each with its subject.
  bool migrated_ = false, hid_a_rename_ = false;
};

class IgnoringSink final : public CommitSink {
 public:
  void Begin(const CommitMark&) override {}
  void Schema(const SchemaChange&) override {}
  void Table(const TableLayout&) override {}
  void Row(const RowChange&) override {}
  void Commit() override {}
};

}  // namespace redoubt
