// The statements by which a change of schema edits a table: written by the planner, and read back by those
// who follow the source's definitions.
#pragma once

#include "applier/rows/schema/table_syntax.h"

namespace redoubt {

std::string RenameTableSql(std::string_view from, std::string_view to);
// A CREATE TABLE under another name.
std::string WithTableName(std::string_view create_table_sql, std::string_view name);

std::string RedefineSql(std::string_view table, std::string_view create_table_sql);
// The definition in such a statement; empty if it is none.
std::string DefinitionIn(std::string_view redefine_sql);

struct ColumnEdit {
  enum Kind { kAdd, kRename, kDrop };

  // Nothing unless it is a text of Sql's.
  static std::optional<ColumnEdit> Parse(std::string_view sql);
  std::string Sql(std::string_view table) const;
  // The definition that SQLite would then have, blanks and foreign keys' targets aside.
  std::string AppliedTo(std::string_view create_table_sql) const;

  Kind kind{};
  std::string column;
  std::string text;  // The new column's definition, or the new name as it is written.
};

}  // namespace redoubt
