#pragma once

#include "applier/rows/filter/migration_review.h"

namespace redoubt {

// Which tables and columns a reader gets, as of some commit: those that its filter chooses, less whatever may
// hold what the filter excludes. It must see every migration, in order, or be reconciled.
class Verdicts {
 public:
  Verdicts() = default;
  // `held` are the tables that the reader has already.
  explicit Verdicts(TableFilter filter, FilterMemory memory = {}, Names held = {})
      : filter_(std::move(filter)), memory_(std::move(memory)), seen_(std::move(held)) {}

  // Those that the next migration leaves behind.
  void Expect(Forerunners forerunners) { forerunners_ = std::move(forerunners); }
  void Observe(const Migration& migration, Rigor rigor);
  // For where migrations may have gone unseen: `tables` are all that there are now.
  void Reconcile(const std::vector<TableOutline>& tables, Rigor rigor);
  void Adopt(const FilterMemory& earlier) { memory_.Adopt(earlier, filter_); }
  // Ends the suspicion of those that are only alike, since the reader was given them before.
  void Acquit(const Names& held);

  bool Passes(std::string_view table, std::string_view subject) const;
  // Whether it is excluded or withheld, as opposed to not included.
  bool Hides(std::string_view table) const;
  Names HiddenColumns(std::string_view table) const;
  // A sentence for each table and column that is kept back, though the filter does not name it.
  std::vector<std::string> Reports() const;

  const TableFilter& filter() const { return filter_; }
  const FilterMemory& memory() const { return memory_; }

 private:
  TableFilter filter_;
  FilterMemory memory_;
  Names seen_;
  Forerunners forerunners_;
};

}  // namespace redoubt
