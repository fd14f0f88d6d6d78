#pragma once

#include <map>

#include <optional>
#include "applier/rows/change.h"
#include "applier/rows/statement.h"

namespace redoubt {

// Applies one table's row changes, each only if the row is as the source had it.
class RowWriter {
 public:
  RowWriter(Connection& connection, TableLayout layout)
      : connection_(connection), layout_(std::move(layout)) {}

  const TableLayout& layout() const { return layout_; }

  // Throws Fault::kRefused, naming the row, if it is missing, different or in the way.
  void Apply(const RowChange& change);

 private:
  // The statements take the rowid if SQL can name it, then the written columns, then any changed values.
  Statement& BindRow(Statement& statement, std::int64_t rowid, std::span<const Value> row) const;
  std::string Condition() const;
  std::string InsertSql() const;
  std::string UpdateSql(const std::string& changed) const;
  bool Update(const RowChange& change);
  Error Unexpected(const RowChange& change, std::string_view what) const;

  Connection& connection_;
  const TableLayout layout_;
  std::optional<Statement> insert_, delete_;
  std::map<std::string, Statement> updates_;  // By a byte for each column, 1 if it changes.
  std::string changed_;
};

}  // namespace redoubt
