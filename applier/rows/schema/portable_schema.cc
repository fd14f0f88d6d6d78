#include "applier/rows/schema/portable_schema.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "applier/rows/schema/sql_tokens.h"
#include "applier/rows/text.h"

namespace redoubt {
namespace {

std::vector<SchemaChange> WithSql(SchemaChange change, std::string sql) {
  if (sql.empty()) return {};
  change.sql = std::move(sql);
  return {std::move(change)};
}

// A star that stands for columns, as opposed to count(*) or a product.
bool SelectsAllColumns(std::string_view sql) {
  const std::vector<SqlToken> tokens = Tokenize(sql);
  const auto is_star = [](const SqlToken& before, const SqlToken& token) {
    return token.Is("*") && before.IsOneOf({"select", "distinct", "all", ",", "."});
  };
  return std::ranges::adjacent_find(tokens, is_star) != tokens.end() ||
         MentionedNames(sql).contains("natural");
}

// SQLite makes sqlite_sequence with the first table that needs it, and there may be none such here.
std::vector<SchemaChange> WithSequenceTable(const SchemaChange& change) {
  std::vector<SchemaChange> changes(3, change);
  changes[0].sql = "CREATE TABLE _redoubt_counted(id INTEGER PRIMARY KEY AUTOINCREMENT)";
  changes[1].sql = "DROP TABLE _redoubt_counted";
  return changes;
}

}  // namespace

PortableSchema::Key PortableSchema::KeyOf(SchemaChange::Object kind, std::string_view name) {
  return {kind == SchemaChange::kTrigger, FoldName(name)};
}

const PortableTable& PortableSchema::Portable(const Entry& table) const {
  if (!table.portable)
    table.portable = std::make_shared<PortableTable>(MakePortable(table.name, table.sql, destination_));
  return *table.portable;
}

void PortableSchema::Define(Entry& table, std::string sql) {
  table.sql = std::move(sql);
  table.portable = nullptr;
  table.differs = Portable(table).sql != table.sql;
}

std::vector<SchemaChange> PortableSchema::Adapt(const SchemaChange& change) {
  using enum SchemaChange::Action;
  if (change.action == kSet && change.sql.starts_with(kClearSequenceSql)) return WithSequenceTable(change);
  if (change.action == kSet || change.action == kReload) return WithSql(change, change.sql);
  settled_ = false;
  if (change.action == kCreate) return WithSql(change, Create(change));
  if (change.action == kDrop) return WithSql(change, Drop(change));
  if (change.action == kRename) Rename(change);

  const auto found = entries_.find(KeyOf(change.object, change.name));
  if (change.action == kRename || found == entries_.end())
    return WithSql(change, change.action == kImplied ? "" : change.sql);
  Entry& table = found->second;
  if (change.action == kAlter) return Alter(table, change);
  Define(table, DefinitionIn(change.sql));
  return WithSql(change, change.action == kImplied ? "" : RedefineSql(change.name, Portable(table).sql));
}

std::string PortableSchema::Create(const SchemaChange& change) {
  const Key key = KeyOf(change.object, change.name);
  entries_.erase(key);
  if (change.object == SchemaChange::kVirtualTable) return change.sql;
  Entry entry{change.object, change.name};
  if (change.object == SchemaChange::kTable) {
    Define(entry, change.sql);
    return Portable(entries_[key] = std::move(entry)).sql;
  }
  if (change.object == SchemaChange::kView) {
    entry.sql = WithoutDigitSeparators(change.sql);
    entry.reason = WhyViewIsLeftOut(change.sql, destination_);
  } else {
    entry.table = FoldName(TargetOf(change.sql));
    entry.reason = change.object == SchemaChange::kIndex
                       ? WhyIndexIsLeftOut(change.sql, FindTable(entry.table))
                   : IsLeftOut(SchemaChange::kView, entry.table) ? WhyDependent(entry.table)
                                                                 : WhyTriggerIsLeftOut(change.sql);
  }
  entry.own_reason = entry.reason;
  const bool left_out = entry.differs = !entry.reason.empty();
  if (left_out || (change.object == SchemaChange::kView && destination_ == Destination::kReplica))
    entries_[key] = std::move(entry);
  return left_out ? "" : WithoutDigitSeparators(change.sql);
}

std::string PortableSchema::Drop(const SchemaChange& change) {
  const bool left_out = IsLeftOut(change.object, change.name);
  const Key key = KeyOf(change.object, change.name);
  if (entries_.erase(key) > 0 && change.IsOfTable())
    std::erase_if(entries_, [&](const auto& entry) {
      return entry.second.differs && entry.second.table == key.second;
    });
  return left_out ? "" : change.sql;
}

void PortableSchema::Rename(const SchemaChange& change) {
  const Key from = KeyOf(change.object, change.former_name), to = KeyOf(change.object, change.name);
  auto moved = entries_.extract(from);
  if (!moved) return;
  Entry& table = entries_[to] = std::move(moved.mapped());
  table.name = change.name;
  Define(table, WithTableName(table.sql, change.name));
  for (auto& [key, entry] : entries_) {
    if (entry.kind == SchemaChange::kIndex && entry.table == from.second) entry.table = to.second;
  }
}

std::vector<SchemaChange> PortableSchema::Alter(Entry& table, const SchemaChange& change) {
  std::optional<ColumnEdit> edit = ColumnEdit::Parse(change.sql);
  if (!edit) return {change};
  const TableSyntax before = Portable(table).syntax;
  Define(table, edit->AppliedTo(table.sql));
  const PortableTable& after = Portable(table);

  const TableSyntax& holder = edit->kind == ColumnEdit::kAdd ? after.syntax : before;
  const std::size_t column = holder.IndexOf(edit->column);
  if (column == holder.columns.size()) return {};
  if (edit->kind == ColumnEdit::kAdd) edit->text = holder.columns[column].Sql();
  std::vector<SchemaChange> changes = WithSql(change, edit->Sql(change.name));
  if (before.strict == after.syntax.strict) return changes;
  // The table is never strict while it has a generated column.
  SchemaChange redefinition = change;
  redefinition.action = SchemaChange::kRedefine;
  redefinition.sql = RedefineSql(change.name, WithoutColumns(after.sql, {FoldName(edit->column)}));
  changes.insert(before.strict ? changes.begin() : changes.end(), redefinition);
  return changes;
}

std::string PortableSchema::WhyViewIsDependent(const Entry& view) const {
  const std::set<std::string> mentioned = MentionedNames(view.sql), queried = QueriedNames(view.sql);
  for (const std::string& name : mentioned) {
    const auto found = entries_.find({false, name});
    if (found == entries_.end() || !found->second.differs) continue;
    const Entry& other = found->second;
    if (other.kind == SchemaChange::kIndex ? !mentioned.contains("indexed") : !queried.contains(name))
      continue;
    if (other.kind != SchemaChange::kTable) return WhyDependent(other.name);
    for (const std::string& column : Portable(other).unlike) {
      if (mentioned.contains(column) || SelectsAllColumns(view.sql))
        return WhyDependent(other.name + "." + column);
    }
  }
  return "";
}

std::vector<SchemaChange> PortableSchema::SettleViews() {
  if (std::exchange(settled_, true) ||
      std::ranges::none_of(entries_, [](const auto& e) { return e.second.differs; }))
    return {};
  std::vector<std::pair<Entry*, bool>> views;  // Each with whether it is left out so far.
  for (auto& [key, view] : entries_) {
    if (view.kind != SchemaChange::kView || !view.own_reason.empty()) continue;
    views.emplace_back(&view, std::exchange(view.differs, false));
    view.reason.clear();
  }
  for (bool spreads = true; std::exchange(spreads, false);) {
    for (const auto& [view, was_left_out] : views) {
      if (view->differs) continue;
      view->reason = WhyViewIsDependent(*view);
      view->differs = !view->reason.empty();
      spreads |= view->differs;
    }
  }
  std::vector<SchemaChange> changes;
  for (const auto& [view, was_left_out] : views) {
    if (view->differs == was_left_out) continue;
    changes.push_back({.action = was_left_out ? SchemaChange::kCreate : SchemaChange::kDrop,
                       .object = SchemaChange::kView,
                       .name = view->name,
                       .sql = was_left_out ? view->sql : DropSql(SchemaChange::kView, view->name)});
  }
  return changes;
}

void PortableSchema::Assume(SchemaChange::Object kind, const std::string& name, const std::string& sql) {
  if (kind == SchemaChange::kTable || kind == SchemaChange::kView)
    entries_.try_emplace(KeyOf(kind, name), Entry{kind, name, sql});
}

const PortableTable* PortableSchema::FindTable(std::string_view name) const {
  const auto found = entries_.find(KeyOf(SchemaChange::kTable, name));
  return found == entries_.end() || found->second.kind != SchemaChange::kTable ? nullptr
                                                                               : &Portable(found->second);
}

bool PortableSchema::IsLeftOut(SchemaChange::Object kind, std::string_view name) const {
  const auto found = entries_.find(KeyOf(kind, name));
  return found != entries_.end() && !found->second.reason.empty();
}

std::vector<std::string> PortableSchema::LeftOutOf(SchemaChange::Object kind, std::string_view name) const {
  const auto found = entries_.find(KeyOf(kind, name));
  if (found == entries_.end() || !found->second.differs) return {};
  const Entry& entry = found->second;
  if (entry.kind == SchemaChange::kTable) return Portable(entry).left_out;
  const char* const word = entry.kind == SchemaChange::kIndex  ? "index"
                           : entry.kind == SchemaChange::kView ? "view"
                                                               : "trigger";
  return {fmt::format("{}: the {} is left out, because {}", entry.name, word, entry.reason)};
}

std::vector<std::string> PortableSchema::LeftOut(
    const std::function<bool(const std::string&)>& wanted) const {
  std::vector<std::string> sentences;
  for (const auto& [key, entry] : entries_) {
    if (!entry.differs || !wanted(entry.name)) continue;
    std::ranges::move(LeftOutOf(entry.kind, entry.name), std::back_inserter(sentences));
  }
  return sentences;
}

void PortableSchema::Put(std::string& out) const {
  const auto is_stored = [&](const auto& entry) {
    return entry.second.differs || destination_ == Destination::kReplay;
  };
  PutVarint(out, std::ranges::count_if(entries_, is_stored));
  for (const auto& stored : entries_) {
    if (!is_stored(stored)) continue;
    const Entry& entry = stored.second;
    PutFixed<std::uint8_t>(out, entry.kind);
    PutFixed<std::uint8_t>(out, entry.differs);
    for (const std::string* text : {&entry.name, &entry.sql, &entry.table, &entry.own_reason, &entry.reason})
      PutCounted(out, *text);
  }
}

void PortableSchema::Take(ByteReader& reader) {
  for (std::uint64_t count = reader.Varint(); count > 0; --count) {
    Entry entry{static_cast<SchemaChange::Object>(reader.Fixed<std::uint8_t>())};
    entry.differs = reader.Fixed<std::uint8_t>() != 0;
    for (std::string* text : {&entry.name, &entry.sql, &entry.table, &entry.own_reason, &entry.reason})
      *text = reader.Counted();
    const Key key = KeyOf(entry.kind, entry.name);
    entries_[key] = std::move(entry);
  }
}

}  // namespace redoubt
