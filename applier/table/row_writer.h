#pragma once

#include <map>
#include <optional>

#include "applier/rows/change.h"
#include "applier/rows/statement.h"

namespace redoubt {

// Applies one table's row changes, each only if the row is as the source had it.
class RowWriter {
 public:
  // `database` is the name under which the replica is served.
  RowWriter(Connection& connection, TableLayout layout, std::string database = {});

  const TableLayout& layout() const { return layout_; }

  // Throws Fault::kRefused, naming the row, if it is missing, different or in the way.
  void Apply(const RowChange& change);

 private:
  // What a statement does with a column.
  enum Use : char { kCompared = 1, kAssigned = 2 };

  void Insert(const RowChange& change);
  // False if the row is not there as the change has it.
  bool UpdateOrDelete(const RowChange& change);
  std::string InsertSql() const;
  // These take the rowid if SQL can name it, then the compared values, then the assigned ones.
  std::string Condition(int& parameter) const;
  std::string UpdateOrDeleteSql() const;
  Error Unexpected(const RowChange& change, std::string_view what) const;

  Connection& connection_;
  const TableLayout layout_;
  const std::string database_;
  std::vector<bool> computed_;  // Only a table that version 0.1.0 made computes a stored column.
  std::optional<Statement> insert_;
  std::string uses_;                          // For each column, in the change at hand.
  std::map<std::string, Statement> by_uses_;  // One that assigns nothing is a DELETE.
};

}  // namespace redoubt
