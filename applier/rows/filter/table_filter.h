// Which tables a replica or a consumer gets.
#pragma once

#include <map>
#include <set>

#include "applier/rows/change.h"
#include "shared/fs/file_system.h"

namespace redoubt {

// A filter as the user gave it.
struct FilterOptions {
  bool empty() const { return *this == FilterOptions{}; }
  friend bool operator==(const FilterOptions&, const FilterOptions&) = default;

  std::vector<std::string> include, exclude;  // Each a list of names, with commas between.
  std::vector<Path> include_files, exclude_files;
};

// Patterns are folded and unquoted; in them "*" stands for any text.
struct TableFilter {
  // Throws Fault::kUsage.
  static TableFilter Read(const FilterOptions& options);

  bool Excludes(std::string_view table) const;
  bool Chooses(std::string_view table) const;
  // Throws Fault::kUsage, suggesting the nearest table, if a pattern without "*" matches none.
  // `tables` gives each table's subject.
  void CheckNames(const std::map<std::string, std::string>& tables) const;
  // Those with "*" that match no table.
  std::vector<std::string> IdlePatterns(const std::map<std::string, std::string>& tables) const;

  // An excluded table that was dropped counts as renamed to this, which no table can be called.
  static std::string DroppedKey(const std::string& name) { return '\0' + name; }

  friend bool operator==(const TableFilter&, const TableFilter&) = default;

  std::set<std::string> include;  // Empty chooses all.
  std::set<std::string> exclude;
  Renames renamed;
};

// Passes on the changes that a filter chooses, and follows renames.
class FilteredSink final : public ChangeSink {
 public:
  FilteredSink(TableFilter filter, ChangeSink& next) : before_(std::move(filter)), next_(next) {}

  void Schema(const SchemaChange& change) override;
  void Table(const TableLayout& table) override;
  void Row(const RowChange& change) override {
    if (rows_pass_) next_.Row(change);
  }

  // Ends a commit. Returns the folded subjects that it renamed into chosen names: nothing of those was passed
  // on, so they must be copied.
  std::set<std::string> EndCommit();
  // As of the last commit ended.
  const TableFilter& filter() const { return before_; }

 private:
  void TableChange(const SchemaChange& change);
  void Rename(const SchemaChange& change);
  const TableFilter& After();
  bool PassesNow(const std::string& subject);

  TableFilter before_;
  ChangeSink& next_;
  bool rows_pass_ = false;

  // Of the commit in hand.
  std::set<std::string> left_, dropped_, arriving_;
  std::map<std::string, std::string> inherited_;
  TableFilter after_;
  bool after_is_current_ = false, hid_a_rename_ = false;
};

class IgnoringSink final : public ChangeSink {
 public:
  void Schema(const SchemaChange&) override {}
  void Table(const TableLayout&) override {}
  void Row(const RowChange&) override {}
};

}  // namespace redoubt
