#include "applier/rows/schema/schema.h"

#include <fmt/format.h>

#include <algorithm>

#include "applier/rows/schema/sql_tokens.h"
#include "applier/rows/text.h"

namespace redoubt {
namespace {

std::string SchemaText(StoredRecord& record, std::size_t field, TextEncoding encoding) {
  if (field >= record.field_count() || record.field(field).value.type < Value::kText) return "";
  std::string bytes = record.Bytes(record.field(field));
  if (encoding == TextEncoding::kUtf8) return bytes;
  if (std::optional<std::string> text = ToUtf8(bytes, encoding)) return *text;
  throw Unreadable("the schema holds invalid UTF-16");
}

// `word` is what must follow CREATE.
void ReadStatement(SchemaObject& object, const std::string& word) {
  object.sql = FirstStatement(object.sql);
  const std::vector<SqlToken> tokens = Tokenize(object.sql);
  if (tokens.size() < 4 || !tokens[0].Is("create") ||
      !(tokens[1].Is(word) || (word == "index" && tokens[1].Is("unique"))))
    throw Unreadable(fmt::format("the schema's entry for {} is malformed", OnOneLine(object.name)));
  if (object.kind == SchemaChange::kView) object.queried = QueriedNames(object.sql);
}

// A module that is not listed may name its tables as it likes. "#" stands for a number.
bool IsShadowSuffix(const SchemaObject& virtual_table, const std::string& suffix) {
  static const std::map<std::string, std::set<std::string>> kSuffixes = {
      {"fts3", {"content", "segments", "segdir", "stat", "docsize"}},
      {"fts4", {"content", "segments", "segdir", "stat", "docsize"}},
      {"fts5", {"content", "data", "idx", "docsize", "config"}},
      {"rtree", {"node", "parent", "rowid"}},
      {"rtree_i32", {"node", "parent", "rowid"}},
      {"geopoly", {"node", "parent", "rowid"}},
      {"fts4aux", {}},
      {"fts5vocab", {}},
      {"spellfix1", {"vocab"}},
      {"vec0",
       {"chunks", "rowids", "info", "auxiliary", "vector_chunks#", "metadatachunks#", "metadatatext#"}},
  };
  const std::vector<SqlToken> tokens = Tokenize(virtual_table.sql);
  const auto word =
      std::find_if(tokens.begin(), tokens.end(), [](const SqlToken& t) { return t.Is("using"); });
  if (tokens.end() - word < 2) return false;
  const auto known = kSuffixes.find(FoldName((word + 1)->Name()));
  if (known == kSuffixes.end()) return true;
  const std::size_t number = suffix.find_last_not_of("0123456789") + 1;
  return !suffix.ends_with('#') &&
         known->second.contains(number == suffix.size() ? suffix : suffix.substr(0, number) + "#");
}

}  // namespace

Schema::Schema(const DatabasePages& pages, const Schema* earlier) : encoding_(pages.encoding()) {
  if (pages.count() == 0) return;
  const std::string problem = ForEachRow(
      pages, kRoot, true, [&](const Cell& cell, StoredRecord& record) { Add(cell.rowid, record, earlier); });
  if (!problem.empty()) throw Unreadable(problem);

  FindOwners();
  for (SchemaObject& object : objects_) {
    if (object.IsTable()) continue;
    FindTablesUnder(object);
    if (object.kind != SchemaChange::kIndex) continue;
    const SchemaObject* table = FindTable(object.table);
    if (table == nullptr) throw Unreadable("the schema holds an index of no table");
    objects_[table - objects_.data()].indexes.push_back(&object);
  }
  if (earlier == nullptr) return;
  for (SchemaObject& object : objects_) {
    const SchemaObject* was = earlier->Find(object.name);
    if (was != nullptr && was->shape && was->shape->definition() == DefinitionOf(object))
      object.shape = was->shape;
  }
}

const SchemaObject* Schema::AtRow(std::int64_t rowid) const {
  const auto found = std::ranges::lower_bound(objects_, rowid, {}, &SchemaObject::rowid);
  return found == objects_.end() || found->rowid != rowid ? nullptr : &*found;
}

void Schema::Add(std::int64_t rowid, StoredRecord& record, const Schema* earlier) {
  if (record.field_count() < 5) throw Unreadable("the schema holds a short row");
  const std::string type = FoldName(SchemaText(record, 0, encoding_));
  SchemaObject object{.rowid = rowid,
                      .name = SchemaText(record, 1, encoding_),
                      .table = SchemaText(record, 2, encoding_),
                      .sql = SchemaText(record, 4, encoding_),
                      .root = static_cast<PageNumber>(record.field(3).value.integer)};
  if (type == "table" && object.name == "sqlite_sequence") sequence_root_ = object.root;
  if (SameName(std::string_view(object.name).substr(0, 7), "sqlite_")) return;

  const bool is_virtual = type == "table" && object.root == 0;
  object.kind = is_virtual        ? SchemaChange::kVirtualTable
                : type == "table" ? SchemaChange::kTable
                : type == "index" ? SchemaChange::kIndex
                : type == "view"  ? SchemaChange::kView
                                  : SchemaChange::kTrigger;
  const SchemaObject* was = earlier == nullptr ? nullptr : earlier->AtRow(rowid);
  if (was != nullptr && was->kind == object.kind && was->sql == object.sql) {
    object.queried = was->queried;
  } else {
    ReadStatement(object, is_virtual ? "virtual" : type);
  }
  const bool new_name =
      by_name_
          .emplace(std::pair(object.kind == SchemaChange::kTrigger, FoldName(object.name)), objects_.size())
          .second;
  if (!new_name ||
      (object.kind == SchemaChange::kTable && !by_root_.emplace(object.root, objects_.size()).second)) {
    throw Unreadable(fmt::format("the schema's entry for {} clashes with another", OnOneLine(object.name)));
  }
  objects_.push_back(std::move(object));
}

void Schema::FindOwners() {
  for (SchemaObject& table : objects_) {
    if (table.kind != SchemaChange::kTable) continue;
    for (std::size_t end = table.name.rfind('_'); end != std::string::npos && end > 0 && table.owner.empty();
         end = table.name.rfind('_', end - 1)) {
      const SchemaObject* owner = Find(table.name.substr(0, end));
      if (owner != nullptr && owner->kind == SchemaChange::kVirtualTable &&
          IsShadowSuffix(*owner, FoldName(table.name.substr(end + 1)))) {
        table.owner = owner->name;
      }
    }
  }
}

void Schema::FindTablesUnder(SchemaObject& object) const {
  std::set<std::string> subjects;
  std::set<const SchemaObject*> seen;
  for (std::vector<const SchemaObject*> open = {Find(object.table)}; !open.empty();) {
    const SchemaObject* next = open.back();
    open.pop_back();
    if (next == nullptr || !seen.insert(next).second) continue;
    if (next->IsTable()) subjects.insert(next->subject());
    if (next->kind != SchemaChange::kView) continue;
    for (const std::string& name : next->queried) open.push_back(Find(name));
  }
  object.tables.assign(subjects.begin(), subjects.end());
}

const SchemaObject* Schema::Find(std::string_view name, bool trigger) const {
  const auto found = by_name_.find({trigger, FoldName(name)});
  return found == by_name_.end() ? nullptr : &objects_[found->second];
}

const SchemaObject* Schema::FindTable(std::string_view name) const {
  const SchemaObject* object = Find(name);
  return object != nullptr && object->IsTable() ? object : nullptr;
}

const SchemaObject* Schema::TableAt(PageNumber root) const {
  const auto found = by_root_.find(root);
  return found == by_root_.end() ? nullptr : &objects_[found->second];
}

TableDefinition Schema::DefinitionOf(const SchemaObject& table) const {
  TableDefinition definition{table.name, table.owner, table.sql, {}, encoding_};
  for (const SchemaObject* index : table.indexes) definition.indexes.push_back(index->sql);
  return definition;
}

TableShape& Schema::ShapeOf(const SchemaObject& table) const {
  if (!table.shape) table.shape = std::make_shared<TableShape>(DefinitionOf(table));
  return *table.shape;
}

TableShape* Schema::TryShapeOf(const SchemaObject& table) const {
  try {
    return &ShapeOf(table);
  } catch (const Unreadable&) {
    return nullptr;
  }
}

}  // namespace redoubt
