#include "applier/audit/sql_writer.h"

#include <fmt/format.h>
#include <sqlite3.h>

#include <utility>

#include "shared/base/units.h"

namespace redoubt {
namespace {

// A newer shell starts in a mode that forbids writing the schema, and the tables under a virtual one.
constexpr std::string_view kAllowSchemaWrites = ".dbconfig defensive off\n";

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

// Returns the size of the text, which is left in `kept` unless it is long.
std::size_t MeasureText(const std::function<void(const TextOut&)>& text, std::string& kept) {
  std::size_t size = 0;
  kept.clear();
  text([&](std::string_view piece) {
    size += piece.size();
    if (size <= 64 * kKiB) kept += piece;
  });
  return size;
}

}  // namespace

std::string SqlWriter::ForShell(std::string_view sql) { return KeepCarriageReturns(sql); }

void SqlWriter::Begin(const CommitMark& commit) {
  commit_ = commit;
  time_.clear();
  if (commit.kind == CommitMark::kRewound) Open();
}

void SqlWriter::Open() {
  if (!time_.empty()) return;
  time_ = FormatTime(commit_.time);
  if (commit_.encoding == TextEncoding::kUtf16Le) Need("PRAGMA encoding='UTF-16le';\n");
  if (commit_.encoding == TextEncoding::kUtf16Be) Need("PRAGMA encoding='UTF-16be';\n");
  write_(fmt::format("-- commit {}{}\nBEGIN;\n", ToString(commit_.position), RemarkOn(commit_.kind)));
}

void SqlWriter::Commit() {
  if (!time_.empty()) write_("COMMIT;\n");
}

void SqlWriter::Need(std::string_view setting) {
  Open();
  if (settings_.insert(setting).second) write_(setting);
}

// The source's rows need not pass. A database that went on keeps its say, since its rules may be newer.
void SqlWriter::IgnoreChecks() {
  if (rowids_ == Rowids::kAll) Need("PRAGMA ignore_check_constraints=ON;\n");
}

// In a database that went on, a table's own ON CONFLICT would replace or skip a row unseen.
std::string_view SqlWriter::OnConflict() const { return rowids_ == Rowids::kAll ? "" : "OR ABORT "; }

void SqlWriter::Aside(const Text& statement) {
  Open();
  statement(write_);
  write_(";\n");
}

void SqlWriter::Remark(std::string_view text) {
  Open();
  write_("-- " + OnOneLine(text) + "\n");
}

void SqlWriter::WriteStatement(const Text& select, const Text& statement) {
  Open();
  const std::size_t select_size = MeasureText(select, select_), size = MeasureText(statement, statement_);
  write_(fmt::format("-- {} | {} | {} | {}\n", time_, ++last_id_, select_size, size + 1));
  if (select_size > 0) {
    write_("-- ");
    select_size == select_.size() ? write_(select_) : select(write_);
    write_("\n");
  }
  size == statement_.size() ? write_(statement_) : statement(write_);
  write_(";\n");
}

void SqlWriter::WriteStatement(std::string_view sql) {
  WriteStatement([](const TextOut&) {}, [&](const TextOut& out) { out(KeepCarriageReturns(sql)); });
}

void SqlWriter::Schema(const SchemaChange& change) {
  if (!change.problem.empty()) Remark(fmt::format("rows of {} are missing: {}", change.name, change.problem));
  if (change.sql.empty() || change.action == SchemaChange::kImplied) return;
  const bool writes_schema = NeedsWritableSchema(change);
  const std::string& subject = change.subject.empty() ? change.former_subject : change.subject;
  const bool is_shadow = change.IsOfTable() && !subject.empty() && subject != change.name;
  if (is_shadow) Need(kAllowSchemaWrites);
  if (change.action == SchemaChange::kAlter) IgnoreChecks();  // ADD COLUMN tests the rows.
  writes_schema ? WriteSchemaWrites({&change.sql, 1}) : WriteStatement(HideTerminators(change.sql));
}

void SqlWriter::WriteSchemaWrites(std::span<const std::string> statements) {
  if (statements.empty()) return;
  Need(kAllowSchemaWrites);
  WriteStatement("PRAGMA writable_schema=ON");
  for (const std::string& sql : statements) WriteStatement(HideTerminators(sql));
  WriteStatement("PRAGMA writable_schema=RESET");
}

void SqlWriter::Script(std::span<const std::string> schema_writes, std::span<const std::string> statements) {
  WriteSchemaWrites(schema_writes);
  if (!statements.empty()) IgnoreChecks();
  for (const std::string& sql : statements) WriteStatement(HideTerminators(sql));
}

void SqlWriter::Table(const TableLayout& table) {
  table_ = &table;
  const auto commented = [](const std::string& name) { return ReplaceAll(QuoteName(name), "\n", "\n-- "); };
  in_statement_ = {KeepCarriageReturns(QuoteName(table.name))};
  in_comment_ = {commented(table.name)};
  for (const Column& column : table.columns) {
    in_statement_.columns.push_back(KeepCarriageReturns(QuoteName(column.name)));
    in_comment_.columns.push_back(commented(column.name));
  }
}

bool SqlWriter::Assigns(const RowChange& change, std::size_t column) const {
  const Value& value = change.new_row[column];
  return !table_->columns[column].Is(Column::kGenerated) && value.type != Value::kOmitted &&
         value != change.old_row[column];
}

void SqlWriter::Row(const RowChange& change) {
  bool has_effect = change.action != RowAction::kUpdate;
  for (std::size_t i = 0; !has_effect && i < change.new_row.size(); ++i) has_effect = Assigns(change, i);
  if (!has_effect) return;
  if (!table_->owner.empty()) Need(kAllowSchemaWrites);
  if (!table_->columns.empty() && table_->columns[0].Is(Column::kChecked)) IgnoreChecks();
  WriteStatement(
      [&](const TextOut& out) {
        out("SELECT * FROM ");
        out(in_comment_.table);
        WriteCondition(out, in_comment_, change);
        out(";");
      },
      [&](const TextOut& out) {
        if (change.action == RowAction::kUpdate) return WriteUpdate(out, change);
        if (HasNewRow(change.action)) return WriteInsert(out, change);
        out("DELETE");
        WriteRowSource(out, change);
      });
}

void SqlWriter::WriteRowSource(const TextOut& out, const RowChange& change) const {
  out(" FROM ");
  out(in_statement_.table);
  WriteCondition(out, in_statement_, change);
}

void SqlWriter::WriteCondition(const TextOut& out, const Names& names, const RowChange& change) const {
  const bool inserts = change.action == RowAction::kInsert || change.action == RowAction::kRefill;
  const std::span<const Value> row = inserts ? change.new_row : change.old_row;
  const bool by_key = table_->IsKeyed(row);
  out(" WHERE ");
  if (!by_key && table_->rowid != RowidAccess::kShadowed)
    return out(fmt::format("{}={}", table_->rowid_name(), change.rowid));

  std::vector<std::size_t> compared;
  for (std::size_t i = 0; i < row.size(); ++i) {
    const Column& column = table_->columns[i];
    if (by_key ? column.Is(Column::kKey) : !column.Is(Column::kGenerated)) compared.push_back(i);
  }
  WriteConjunction(out, compared.size(), [&](std::size_t term) {
    const std::size_t i = compared[term];
    const Column& column = table_->columns[i];
    const auto compare = [&](std::string_view collation, std::string_view comparison) {
      out(names.columns[i]);
      out(collation);
      out(comparison);
      WriteLiteral(out, row[i], table_->encoding);
    };
    if (by_key) compare(KeyCollation(column), "=");
    if (by_key && !column.Is(Column::kNocase) && !column.Is(Column::kRtrim)) return;
    if (by_key) out(" AND ");
    compare(" COLLATE binary", " IS ");
    // Nothing else tells a row with 1 from one with 1.0.
    if (!by_key && (row[i].type == Value::kInteger || row[i].type == Value::kReal))
      out(fmt::format(" AND typeof({})='{}'", names.columns[i],
                      row[i].type == Value::kReal ? "real" : "integer"));
  });
  if (!by_key) out(" LIMIT 1");
}

void SqlWriter::WriteInsert(const TextOut& out, const RowChange& change) const {
  const bool with_rowid =
      !table_->rowid_name().empty() && (rowids_ == Rowids::kAll || !table_->IsKeyed(change.new_row));
  const auto write_list = [&](std::string_view rowid, const auto& write_column) {
    bool first = !with_rowid;
    if (with_rowid) out(rowid);
    for (std::size_t i = 0; i < change.new_row.size(); ++i) {
      if (table_->columns[i].Is(Column::kGenerated)) continue;
      if (!std::exchange(first, false)) out(",");
      write_column(i);
    }
  };
  out("INSERT ");
  out(OnConflict());
  out("INTO ");
  out(in_statement_.table);
  out("(");
  write_list(table_->rowid_name(), [&](std::size_t i) { out(in_statement_.columns[i]); });
  out(") VALUES(");
  write_list(std::to_string(change.rowid),
             [&](std::size_t i) { WriteLiteral(out, change.new_row[i], table_->encoding); });
  out(")");
}

void SqlWriter::WriteUpdate(const TextOut& out, const RowChange& change) const {
  out("UPDATE ");
  out(OnConflict());
  out(in_statement_.table);
  std::string_view separator = " SET ";
  for (std::size_t i = 0; i < change.new_row.size(); ++i) {
    if (!Assigns(change, i)) continue;
    out(std::exchange(separator, ","));
    out(in_statement_.columns[i]);
    out("=");
    WriteLiteral(out, change.new_row[i], table_->encoding);
  }
  WriteCondition(out, in_statement_, change);
}

}  // namespace redoubt
