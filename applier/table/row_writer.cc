#include "applier/table/row_writer.h"

#include <fmt/format.h>

#include "applier/rows/text.h"
#include "applier/table/reload_advice.h"
#include "shared/base/printed_command.h"

namespace redoubt {
namespace {

constexpr std::size_t kStatementsKept = 64;

}  // namespace

RowWriter::RowWriter(Connection& connection, TableLayout layout, std::string database)
    : connection_(connection), layout_(std::move(layout)), database_(std::move(database)) {
  for (const Column& column : layout_.columns) {
    computed_.push_back(
        column.Is(Column::kGenerated) &&
        Statement(connection_, "SELECT 1 FROM pragma_table_xinfo(?) WHERE name = ? AND hidden")
            .BindText(layout_.name)
            .BindText(column.name)
            .Next());
  }
}

std::string RowWriter::Condition(int& parameter) const {
  std::vector<std::string> terms;
  std::string columns, values;
  const bool by_rowid = !layout_.rowid_name().empty();
  if (by_rowid) terms.push_back(fmt::format("{} = ?{}", layout_.rowid_name(), ++parameter));
  for (std::size_t i = 0; i < uses_.size(); ++i) {
    if ((uses_[i] & kCompared) == 0) continue;
    const Column& column = layout_.columns[i];
    const std::string name = QuoteName(column.name);
    ++parameter;
    if (column.Is(Column::kKey) && !by_rowid)
      terms.push_back(fmt::format("{}{} IS ?{}", name, KeyCollation(column), parameter));
    // The plus keeps the planner from a worse index, and the column's affinity from blurring 1 and '1'.
    columns += fmt::format("{}+{} COLLATE binary", columns.empty() ? "" : ", ", name);
    values += fmt::format("{}?{}", values.empty() ? "" : ", ", parameter);
    // Nothing else tells a row with 1 from one with 1.0.
    if (layout_.rowid == RowidAccess::kShadowed)
      terms.push_back(fmt::format("typeof({}) = typeof(?{})", name, parameter));
  }
  if (!columns.empty()) terms.push_back(fmt::format("({}) IS ({})", columns, values));
  std::string condition;
  WriteConjunction([&](std::string_view text) { condition += text; }, terms.size(),
                   [&](std::size_t term) { condition += terms[term]; });
  return layout_.rowid == RowidAccess::kShadowed ? condition + " LIMIT 1" : condition;
}

std::string RowWriter::InsertSql() const {
  std::string names(layout_.rowid_name()), values = names.empty() ? "" : "?";
  for (std::size_t i = 0; i < layout_.columns.size(); ++i) {
    if (computed_[i]) continue;
    names += (names.empty() ? "" : ", ") + QuoteName(layout_.columns[i].name);
    values += values.empty() ? "?" : ", ?";
  }
  // The table's own ON CONFLICT REPLACE would hide a row that is in the way.
  return fmt::format("INSERT OR ABORT INTO {}({}) VALUES ({})", QuoteName(layout_.name), names, values);
}

std::string RowWriter::UpdateOrDeleteSql() const {
  int parameter = 0;
  const std::string table = QuoteName(layout_.name), condition = Condition(parameter);
  std::string assignments;
  for (std::size_t i = 0; i < uses_.size(); ++i) {
    if ((uses_[i] & kAssigned) == 0) continue;
    assignments += fmt::format("{}{} = ?{}", assignments.empty() ? "" : ", ",
                               QuoteName(layout_.columns[i].name), ++parameter);
  }
  return assignments.empty()
             ? fmt::format("DELETE FROM {} WHERE {}", table, condition)
             : fmt::format("UPDATE OR ABORT {} SET {} WHERE {}", table, assignments, condition);
}

void RowWriter::Insert(const RowChange& change) {
  if (!insert_) insert_.emplace(connection_, InsertSql());
  if (!layout_.rowid_name().empty()) insert_->Bind(change.rowid);
  for (std::size_t i = 0; i < change.new_row.size(); ++i) {
    if (!computed_[i]) insert_->Bind(change.new_row[i], layout_.encoding);
  }
  insert_->Run();
}

bool RowWriter::UpdateOrDelete(const RowChange& change) {
  const bool updates = change.action == RowAction::kUpdate;
  bool assigns = false;
  uses_.assign(layout_.columns.size(), 0);
  for (std::size_t i = 0; i < uses_.size(); ++i) {
    if (computed_[i]) continue;
    if (change.old_row[i].type != Value::kOmitted) uses_[i] |= kCompared;
    if (!updates || change.new_row[i].type == Value::kOmitted || change.new_row[i] == change.old_row[i])
      continue;
    uses_[i] |= kAssigned;
    assigns = true;
  }
  if (updates && !assigns) return true;

  auto found = by_uses_.find(uses_);
  if (found == by_uses_.end()) {
    if (by_uses_.size() == kStatementsKept) by_uses_.clear();
    found = by_uses_.try_emplace(uses_, connection_, UpdateOrDeleteSql()).first;
  }
  Statement& statement = found->second;
  if (!layout_.rowid_name().empty()) statement.Bind(change.rowid);
  for (const auto& [use, row] : {std::pair{kCompared, change.old_row}, {kAssigned, change.new_row}}) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      if ((uses_[i] & use) != 0) statement.Bind(row[i], layout_.encoding);
    }
  }
  statement.Run();
  return sqlite3_changes64(connection_.get()) == 1;
}

void RowWriter::Apply(const RowChange& change) {
  bool found = true;
  try {
    if (change.action == RowAction::kInsert || change.action == RowAction::kRefill) {
      Insert(change);
    } else {
      found = UpdateOrDelete(change);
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
    WriteLiteral([&](std::string_view piece) { key += key.size() < kKeyBytesShown ? piece : ""; }, row[i],
                 layout_.encoding);
  }
  return {Fault::kRefused,
          Mention(fmt::format("the row of {} with {} {}", layout_.name, key.substr(0, kKeyBytesShown), what)),
          "run " + ReloadCommandFor(database_, std::string(layout_.subject()))};
}

}  // namespace redoubt
