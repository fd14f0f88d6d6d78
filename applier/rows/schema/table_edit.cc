#include "applier/rows/schema/table_edit.h"

#include <fmt/format.h>

#include "applier/rows/schema/sql_tokens.h"
#include "applier/rows/text.h"

namespace redoubt {
namespace {

void RenameInClause(Clause& clause, const std::string& column, const std::string& new_name) {
  if (!ColumnsNamedIn(clause).contains(FoldName(column))) return;
  std::string argument;
  const char* copied_to = clause.argument.data();
  const std::vector<SqlToken> tokens = Tokenize(clause.argument);
  for (std::size_t i = 1; i + 1 < tokens.size(); ++i) {
    const bool is_value =
        tokens[i].IsString() && (clause.kind == Clause::kCheck || clause.kind == Clause::kGenerated);
    if (is_value || !SameName(tokens[i].Name(), column) || tokens[i + 1].IsOneOf({"(", "."}) ||
        tokens[i - 1].IsOneOf({"collate", "as"}))
      continue;
    argument.append(copied_to, tokens[i].text.data()).append(QuoteName(new_name));
    copied_to = tokens[i].text.data() + tokens[i].text.size();
  }
  argument.append(copied_to);
  clause.text.replace(clause.text.find(clause.argument), clause.argument.size(), argument);
}

}  // namespace

std::string RenameTableSql(std::string_view from, std::string_view to) {
  return fmt::format("ALTER TABLE {} RENAME TO {}", QuoteName(from), QuoteName(to));
}

std::string WithTableName(std::string_view create_table_sql, std::string_view name) {
  const std::vector<SqlToken> tokens = Tokenize(create_table_sql);
  std::string sql = "CREATE TABLE " + QuoteName(name);
  if (tokens.size() < 4) return sql;
  // A CHECK may name its columns with the table's name before them.
  const char* copied_to = tokens[2].text.end();
  for (std::size_t i = 3; i + 1 < tokens.size(); ++i) {
    if (!tokens[i].IsName() || !tokens[i + 1].Is(".") || !SameName(tokens[i].Name(), tokens[2].Name()))
      continue;
    sql.append(copied_to, tokens[i].text.begin()).append(QuoteName(name));
    copied_to = tokens[i].text.end();
  }
  return sql.append(copied_to, create_table_sql.end());
}

std::string RedefineSql(std::string_view table, std::string_view create_table_sql) {
  return fmt::format("UPDATE sqlite_schema SET sql = {} WHERE type = 'table' AND name = {}",
                     QuoteText(create_table_sql), QuoteText(table));
}

std::string DefinitionIn(std::string_view redefine_sql) {
  const std::vector<SqlToken> tokens = Tokenize(redefine_sql);
  return tokens.size() > 5 && tokens[5].IsString() ? tokens[5].Name() : "";
}

std::optional<ColumnEdit> ColumnEdit::Parse(std::string_view sql) {
  const std::vector<SqlToken> tokens = Tokenize(sql);
  if (tokens.size() < 6 || !tokens[4].Is("column")) return std::nullopt;
  const std::string column = tokens[5].Name();
  if (tokens[3].Is("add")) return ColumnEdit{kAdd, column, std::string(SpanOf(tokens[5], tokens.back()))};
  if (tokens[3].Is("drop")) return ColumnEdit{kDrop, column};
  return ColumnEdit{kRename, column, std::string(tokens.back().text)};
}

std::string ColumnEdit::Sql(std::string_view table) const {
  const std::string alter = "ALTER TABLE " + QuoteName(table);
  if (kind == kAdd) return alter + " ADD COLUMN " + text;
  if (kind == kDrop) return alter + " DROP COLUMN " + QuoteName(column);
  return fmt::format("{} RENAME COLUMN {} TO {}", alter, QuoteName(column), text);
}

std::string ColumnEdit::AppliedTo(std::string_view create_table_sql) const {
  std::optional<TableSyntax> table = TableSyntax::Parse(create_table_sql);
  if (!table) return std::string(create_table_sql);
  if (kind == kAdd) table->columns.push_back(ParseColumn(text));
  if (kind == kDrop)
    std::erase_if(table->columns, [&](const ColumnSyntax& c) { return SameName(c.name, column); });
  if (kind != kRename) return table->Sql();

  const std::string new_name = SqlToken{text}.Name();
  for (ColumnSyntax& each : table->columns) {
    if (SameName(each.name, column)) each.written_name = QuoteName(new_name);
    for (Clause& clause : each.clauses) RenameInClause(clause, column, new_name);
  }
  for (Clause& clause : table->constraints) RenameInClause(clause, column, new_name);
  return table->Sql();
}

}  // namespace redoubt
