#include "applier/rows/filter/filtered_sink.h"

#include <algorithm>
#include <utility>

#include "applier/rows/schema/portable.h"
#include "applier/rows/schema/sql_tokens.h"
#include "applier/rows/text.h"

namespace redoubt {
namespace {

bool Overlap(const Names& some, const Names& others) {
  return std::ranges::any_of(some, [&](const std::string& name) { return others.contains(name); });
}

// Whether the statements that alter a table also fit a copy that lacks its `hidden` columns.
bool OnlyAddsColumns(const TableOutline& before, const TableOutline& after, const Names& hidden) {
  const auto same_name = [](const ColumnOutline& a, const ColumnOutline& b) { return a.name == b.name; };
  const auto [old_end, added] = std::ranges::mismatch(before.columns, after.columns, same_name);
  return old_end == before.columns.end() &&
         std::none_of(added, after.columns.end(),
                      [&](const ColumnOutline& column) { return Overlap(column.mentions, hidden); });
}

}  // namespace

SchemaChange DropOf(const TableOutline& table) {
  const auto kind = table.is_virtual ? SchemaChange::kVirtualTable : SchemaChange::kTable;
  return {.action = SchemaChange::kDrop,
          .object = kind,
          .name = table.name,
          .sql = DropSql(kind, table.name),
          .former_subject = table.subject()};
}

void FilteredSink::Outline(std::string_view encoded) {
  if (verdicts_.filter().include.empty() && verdicts_.filter().exclude.empty()) return;
  Migration migration = DecodeMigration(encoded);
  // A virtual table must not be there without its shadow tables.
  std::ranges::stable_partition(migration,
                                [](const TableStep& step) { return step.before && step.before->is_virtual; });
  std::vector<Names> hidden_before;
  for (const TableStep& step : migration) {
    hidden_before.push_back(step.before ? verdicts_.HiddenColumns(step.before->name) : Names());
    if (step.before)
      former_[FoldName(step.before->name)] = {verdicts_.Passes(step.before->name, step.before->subject())};
  }
  verdicts_.Observe(migration, Rigor::kAllSigns);
  migrated_ = true;

  for (std::size_t i = 0; i < migration.size(); ++i) {
    if (!migration[i].before) continue;
    const TableOutline& before = *migration[i].before;
    Former& former = former_[FoldName(before.name)];
    former.goes_on = former.passed;
    if (!migration[i].after) continue;
    const TableOutline& after = *migration[i].after;
    const bool passes = verdicts_.Passes(after.name, after.subject());
    const Names hidden = verdicts_.HiddenColumns(after.name);
    former.goes_on = former.passed && passes && hidden == hidden_before[i] &&
                     (hidden.empty() || OnlyAddsColumns(before, after, hidden));
    if (passes && !former.goes_on) arriving_[FoldName(after.name)] = FoldName(after.subject());
    if (former.passed && !former.goes_on) next_.Schema(DropOf(before));
  }
}

FilteredSink::Former FilteredSink::FormerOf(std::string_view table, std::string_view subject) const {
  if (const auto found = former_.find(FoldName(table)); found != former_.end()) return found->second;
  const bool passes = verdicts_.Passes(table, subject);
  return {passes, passes};
}

bool FilteredSink::PassesNow(const std::string& table, const std::string& subject) const {
  return verdicts_.Passes(table, subject) && (arriving_.empty() || !arriving_.contains(FoldName(table)));
}

bool FilteredSink::ObjectPasses(const SchemaChange& change) const {
  if (change.action == SchemaChange::kDrop)
    return std::ranges::all_of(change.tables,
                               [&](const std::string& table) { return FormerOf(table, table).passed; });
  if (!std::ranges::all_of(change.tables, [&](const std::string& table) { return PassesNow(table, table); }))
    return false;
  if (!verdicts_.filter().Hides()) return true;
  const Names mentioned = MentionedNames(change.sql);
  return std::ranges::none_of(change.tables, [&](const std::string& table) {
    // `tables` has only the owner of what is taken for a shadow table.
    const auto is_hidden_part = [&, prefix = FoldName(table) + "_"](const std::string& name) {
      return name.starts_with(prefix) && verdicts_.memory().present.contains(name) && verdicts_.Hides(name);
    };
    return Overlap(verdicts_.HiddenColumns(table), mentioned) ||
           std::ranges::any_of(mentioned, is_hidden_part);
  });
}

void FilteredSink::Schema(const SchemaChange& change) {
  if (change.IsOfTable()) return TableChange(change);
  if (ObjectPasses(change)) next_.Schema(change);
}

void FilteredSink::TableChange(const SchemaChange& change) {
  using enum SchemaChange::Action;
  if (change.action == kDrop || change.action == kRename) {
    std::string_view former = change.action == kDrop ? change.name : change.former_name;
    if (change.action == kRename && former.starts_with(kRenamingPrefix))
      former.remove_prefix(kRenamingPrefix.size());
    if (FormerOf(former, change.former_subject).goes_on) return next_.Schema(change);
    hid_a_rename_ |= change.action == kRename;
    return;
  }
  if (change.action == kCreate) arriving_.erase(FoldName(change.name));  // All its rows follow.
  if (!PassesNow(change.name, change.subject)) {
    hid_a_rename_ |= change.action == kAlter;
    return;
  }
  const Names hidden = verdicts_.HiddenColumns(change.name);
  // That would bring back the columns, and only puts the foreign keys right.
  if (!hidden.empty() && (change.action == kRedefine || change.action == kImplied)) return;
  SchemaChange passed = change;
  if (change.action == kCreate && !hidden.empty()) passed.sql = WithoutColumns(change.sql, hidden);
  if (change.action == kImplied && hid_a_rename_) passed.action = kRedefine;
  next_.Schema(passed);
}

void FilteredSink::Table(const TableLayout& table) {
  rows_pass_ = PassesNow(table.name, table.subject());
  kept_columns_.clear();
  if (!rows_pass_) return;
  const Names hidden = verdicts_.HiddenColumns(table.name);
  if (hidden.empty()) return next_.Table(table);
  narrowed_ = table;
  narrowed_.columns.clear();
  for (std::size_t i = 0; i < table.columns.size(); ++i) {
    if (hidden.contains(FoldName(table.columns[i].name))) continue;
    kept_columns_.push_back(i);
    narrowed_.columns.push_back(table.columns[i]);
  }
  rows_pass_ = !kept_columns_.empty();
  if (rows_pass_) next_.Table(narrowed_);
}

void FilteredSink::Row(const RowChange& change) {
  if (!rows_pass_) return;
  if (kept_columns_.empty()) return next_.Row(change);
  for (const auto& [whole, narrow] : {std::pair{change.old_row, &old_row_}, {change.new_row, &new_row_}}) {
    narrow->clear();
    if (whole.empty()) continue;
    for (const std::size_t column : kept_columns_) narrow->push_back(whole[column]);
  }
  if (change.action != RowAction::kUpdate || old_row_ != new_row_)
    next_.Row({change.action, change.rowid, old_row_, new_row_});
}

FilteredSink::Outcome FilteredSink::EndCommit() {
  Outcome outcome{std::exchange(migrated_, false)};
  for (const auto& [table, subject] : arriving_) outcome.to_copy.insert(subject);
  former_.clear();
  arriving_.clear();
  hid_a_rename_ = false;
  return outcome;
}

}  // namespace redoubt
