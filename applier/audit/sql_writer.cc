#include "applier/audit/sql_writer.h"

#include <fmt/format.h>

#include <sqlite3.h>
#include "applier/rows/text.h"
#include "shared/base/units.h"

namespace redoubt {
namespace {

std::string_view RemarkOn(CommitMark::Kind kind) {
  switch (kind) {
    case CommitMark::kMerged:
      return " merged: the net effect of all that was committed while the daemon was not capturing";
    case CommitMark::kCopy:
      return " copy: these tables are loaded afresh, by no commit of the application's";
    case CommitMark::kRewound:
      return " rewind: commits above belong to an abandoned epoch, so all tables are loaded afresh";
    default:
      return "";
  }
}

// Names and definitions may hold line ends. The shell takes one carriage return off each.
std::string KeepCarriageReturns(std::string_view sql) { return ReplaceAll(sql, "\r\n", "\r\r\n"); }

// The shell also ends a statement at a line of just "/" or "go", if a semicolon there would end it.
std::string HideTerminators(std::string sql) {
  for (std::size_t at = sql.find('\n'); at != std::string::npos; at = sql.find('\n', at + 1)) {
    const std::size_t start = std::min(sql.find_first_not_of(" \t\r\f", at + 1), sql.size());
    const std::string word = FoldName(sql.substr(start, 2));
    if ((word.starts_with('/') || word == "go") && word != "/*" &&
        sqlite3_complete((sql.substr(0, at) + "\n;").c_str()) != 0)
      sql.insert(start, "/**/");
  }
  return sql;
}

}  // namespace

void SqlWriter::Begin(const CommitMark& commit) {
  commit_ = commit;
  time_.clear();
  if (commit.kind == CommitMark::kRewound) Open();
}

void SqlWriter::Open() {
  if (!time_.empty()) return;
  time_ = FormatTime(commit_.time);
  write_(fmt::format("-- commit {}{}\nBEGIN;\n", ToString(commit_.position), RemarkOn(commit_.kind)));
}

void SqlWriter::Commit() {
  if (!time_.empty()) write_("COMMIT;\n");
}

void SqlWriter::WriteStatement(std::string_view select, std::string_view sql) {
  Open();
  const std::string comment = ReplaceAll(select, "\n", "\n-- "), statement = KeepCarriageReturns(sql);
  std::string text =
      fmt::format("-- {} | {} | {} | {}\n", time_, ++last_id_, comment.size(), statement.size() + 1);
  if (!comment.empty()) text.append("-- ").append(comment).push_back('\n');
  write_(text.append(statement).append(";\n"));
}

void SqlWriter::Schema(const SchemaChange& change) {
  if (!change.problem.empty()) {
    Open();
    write_(OnOneLine(fmt::format("-- rows of {} are missing: {}", change.name, change.problem)) + "\n");
  }
  if (change.sql.empty() || change.action == SchemaChange::kImplied) return;
  const bool writes_schema = NeedsWritableSchema(change);
  if (writes_schema) WriteStatement("", "PRAGMA writable_schema=ON");
  WriteStatement("", HideTerminators(change.sql));
  if (writes_schema) WriteStatement("", "PRAGMA writable_schema=RESET");
}

void SqlWriter::Table(const TableLayout& table) {
  table_ = &table;
  table_name_ = QuoteName(table.name);
  column_names_.clear();
  for (const Column& column : table.columns) column_names_.push_back(QuoteName(column.name));
}

void SqlWriter::Row(const RowChange& change) {
  const bool inserts = change.action == RowAction::kInsert || change.action == RowAction::kRefill;
  std::string condition = Condition(change.rowid, inserts ? change.new_row : change.old_row);
  const std::string select = fmt::format("SELECT * FROM {} WHERE {};", table_name_, condition);
  if (inserts) return WriteStatement(select, Insert(change));
  if (change.action != RowAction::kUpdate) {
    return WriteStatement(select, fmt::format("DELETE FROM {} WHERE {}", table_name_, condition));
  }
  const std::string assignments = Assignments(change);
  if (assignments.empty()) return;
  WriteStatement(select, fmt::format("UPDATE {} SET {} WHERE {}", table_name_, assignments, condition));
}

std::string SqlWriter::Condition(std::int64_t rowid, std::span<const Value> row) const {
  const bool by_key = table_->IsKeyed(row);
  if (!by_key && table_->rowid != RowidAccess::kShadowed)
    return fmt::format("{}={}", table_->rowid_name(), rowid);
  std::string condition;
  const auto add = [&](std::size_t column, std::string_view comparison) {
    condition.append(condition.empty() ? "" : " AND ").append(column_names_[column]).append(comparison);
    AppendLiteral(condition, row[column], table_->encoding);
  };
  for (std::size_t i = 0; i < row.size(); ++i) {
    const Column& column = table_->columns[i];
    if (by_key && column.Is(Column::kKey)) add(i, "=");
    if (by_key ? column.Is(Column::kCollated) : !column.Is(Column::kGenerated)) add(i, " COLLATE binary IS ");
    // Nothing else tells a row with 1 from one with 1.0.
    if (!by_key && (row[i].type == Value::kInteger || row[i].type == Value::kReal) &&
        !column.Is(Column::kGenerated)) {
      condition += fmt::format(" AND typeof({})='{}'", column_names_[i],
                               row[i].type == Value::kReal ? "real" : "integer");
    }
  }
  return by_key ? condition : condition + " LIMIT 1";
}

std::string SqlWriter::Insert(const RowChange& change) const {
  std::string names, values;
  if (!table_->rowid_name().empty() && (rowids_ == Rowids::kAll || !table_->IsKeyed(change.new_row))) {
    names = table_->rowid_name();
    values = std::to_string(change.rowid);
  }
  for (std::size_t i = 0; i < change.new_row.size(); ++i) {
    if (table_->columns[i].Is(Column::kGenerated)) continue;
    if (!names.empty()) {
      names += ',';
      values += ',';
    }
    names += column_names_[i];
    AppendLiteral(values, change.new_row[i], table_->encoding);
  }
  return fmt::format("INSERT INTO {}({}) VALUES({})", table_name_, names, values);
}

std::string SqlWriter::Assignments(const RowChange& change) const {
  std::string assignments;
  for (std::size_t i = 0; i < change.new_row.size(); ++i) {
    if (table_->columns[i].Is(Column::kGenerated) || change.new_row[i] == change.old_row[i]) continue;
    assignments.append(assignments.empty() ? "" : ",").append(column_names_[i]).push_back('=');
    AppendLiteral(assignments, change.new_row[i], table_->encoding);
  }
  return assignments;
}

}  // namespace redoubt
