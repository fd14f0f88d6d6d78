#include "applier/table/row_writer.h"

#include <fmt/format.h>

#include "applier/rows/text.h"

namespace redoubt {
namespace {

constexpr std::size_t kUpdateShapesKept = 64;

}  // namespace

Statement& RowWriter::BindRow(Statement& statement, std::int64_t rowid, std::span<const Value> row) const {
  if (!layout_.rowid_name().empty()) statement.Bind(rowid);
  for (std::size_t i = 0; i < row.size(); ++i) {
    if (!layout_.columns[i].Is(Column::kGenerated)) statement.Bind(row[i], layout_.encoding);
  }
  return statement;
}

std::string RowWriter::Condition() const {
  std::string keys, columns, values;
  int parameter = 0;
  if (!layout_.rowid_name().empty()) keys = fmt::format("{} = ?{} AND ", layout_.rowid_name(), ++parameter);
  for (const Column& column : layout_.columns) {
    if (column.Is(Column::kGenerated)) continue;
    const std::string name = QuoteName(column.name);
    ++parameter;
    if (column.Is(Column::kKey) && layout_.rowid_name().empty())
      keys += fmt::format("{} IS ?{} AND ", name, parameter);
    // The plus keeps the planner from a worse index, and the column's affinity from blurring 1 and '1'.
    columns += fmt::format("{}+{} COLLATE binary", columns.empty() ? "" : ", ", name);
    values += fmt::format("{}?{}", values.empty() ? "" : ", ", parameter);
    if (layout_.rowid != RowidAccess::kShadowed) continue;
    columns += fmt::format(", typeof({})", name);  // Nothing else tells a row with 1 from one with 1.0.
    values += fmt::format(", typeof(?{})", parameter);
  }
  // As one row value, since a chain of ANDs may be only 1,000 long.
  return fmt::format("{}({}) IS ({}){}", keys, columns, values,
                     layout_.rowid == RowidAccess::kShadowed ? " LIMIT 1" : "");
}

std::string RowWriter::InsertSql() const {
  std::string names(layout_.rowid_name()), values = names.empty() ? "" : "?";
  for (const Column& column : layout_.columns) {
    if (column.Is(Column::kGenerated)) continue;
    names += (names.empty() ? "" : ", ") + QuoteName(column.name);
    values += values.empty() ? "?" : ", ?";
  }
  // The table's own ON CONFLICT REPLACE would hide a row that is in the way.
  return fmt::format("INSERT OR ABORT INTO {}({}) VALUES ({})", QuoteName(layout_.name), names, values);
}

std::string RowWriter::UpdateSql(const std::string& changed) const {
  int parameter = layout_.rowid_name().empty() ? 0 : 1;
  for (const Column& column : layout_.columns) parameter += column.Is(Column::kGenerated) ? 0 : 1;
  std::string assignments;
  for (std::size_t i = 0; i < changed.size(); ++i) {
    if (changed[i] != 0)
      assignments += fmt::format("{}{} = ?{}", assignments.empty() ? "" : ", ",
                                 QuoteName(layout_.columns[i].name), ++parameter);
  }
  return fmt::format("UPDATE OR ABORT {} SET {} WHERE {}", QuoteName(layout_.name), assignments, Condition());
}

bool RowWriter::Update(const RowChange& change) {
  changed_.clear();
  for (std::size_t i = 0; i < layout_.columns.size(); ++i) {
    changed_.push_back(
        !layout_.columns[i].Is(Column::kGenerated) && change.old_row[i] != change.new_row[i] ? 1 : 0);
  }
  if (changed_.find('\1') == std::string::npos) return true;
  auto found = updates_.find(changed_);
  if (found == updates_.end()) {
    if (updates_.size() == kUpdateShapesKept) updates_.clear();
    found = updates_.try_emplace(changed_, connection_, UpdateSql(changed_)).first;
  }
  Statement& statement = BindRow(found->second, change.rowid, change.old_row);
  for (std::size_t i = 0; i < changed_.size(); ++i) {
    if (changed_[i] != 0) statement.Bind(change.new_row[i], layout_.encoding);
  }
  statement.Run();
  return sqlite3_changes64(connection_.get()) == 1;
}

void RowWriter::Apply(const RowChange& change) {
  bool found = true;
  try {
    if (change.action == RowAction::kUpdate) {
      found = Update(change);
    } else if (HasNewRow(change.action)) {
      if (!insert_) insert_.emplace(connection_, InsertSql());
      BindRow(*insert_, change.rowid, change.new_row).Run();
    } else {
      if (!delete_)
        delete_.emplace(connection_,
                        fmt::format("DELETE FROM {} WHERE {}", QuoteName(layout_.name), Condition()));
      BindRow(*delete_, change.rowid, change.old_row).Run();
      found = sqlite3_changes64(connection_.get()) == 1;
    }
  } catch (const SqliteError& error) {
    const int code = error.code() & 0xff;
    if (code != SQLITE_CONSTRAINT && code != SQLITE_ERROR && code != SQLITE_MISMATCH) throw;
    throw Unexpected(change, fmt::format("cannot be written ({}){}", error.what(),
                                         error.code() == SQLITE_CONSTRAINT_UNIQUE
                                             ? "; drop any UNIQUE index of your own that forbids it"
                                             : ""));
  }
  if (!found) throw Unexpected(change, "is missing, or is not as the source had it");
}

Error RowWriter::Unexpected(const RowChange& change, std::string_view what) const {
  constexpr std::size_t kKeyBytesShown = 200;
  const std::span<const Value> row = change.old_row.empty() ? change.new_row : change.old_row;
  const bool keyed = layout_.IsKeyed(row);
  std::string key = keyed ? "" : fmt::format("rowid={}", change.rowid);
  for (std::size_t i = 0; keyed && i < row.size(); ++i) {
    if (!layout_.columns[i].Is(Column::kKey)) continue;
    key += (key.empty() ? "" : ", ") + layout_.columns[i].name + "=";
    AppendLiteral(key, row[i], layout_.encoding);
  }
  return {
      Fault::kRefused,
      OnOneLine(fmt::format("the row of {} with {} {}", layout_.name, key.substr(0, kKeyBytesShown), what)),
      OnOneLine(fmt::format("run `redoubt reload {}`", layout_.subject()))};
}

}  // namespace redoubt
