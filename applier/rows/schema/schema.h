// The contents of sqlite_schema, read from pages.
#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "applier/rows/btree.h"
#include "applier/rows/schema/table_shape.h"

namespace redoubt {

struct SchemaObject {
  const std::string& subject() const { return owner.empty() ? name : owner; }
  bool IsTable() const { return kind == SchemaChange::kTable || kind == SchemaChange::kVirtualTable; }

  std::int64_t rowid = 0;
  SchemaChange::Object kind{};
  std::string name, table, sql;
  PageNumber root = 0;

  std::string owner;                         // A shadow table's virtual table.
  std::vector<const SchemaObject*> indexes;  // Of a table.
  std::vector<std::string> tables;           // The subjects under an index, a view or a trigger.
  std::set<std::string> queried;             // Of a view: its QueriedNames.
  mutable std::shared_ptr<TableShape> shape;
};

// SQLite's own tables and automatic indexes are left out. Names and SQL are UTF-8.
class Schema {
 public:
  static constexpr PageNumber kRoot = 1;

  // Throws Unreadable. What `earlier` has learned of unchanged tables is kept.
  explicit Schema(const DatabasePages& pages, const Schema* earlier = nullptr);
  Schema(const Schema&) = delete;
  Schema& operator=(const Schema&) = delete;

  // In the order of their making.
  const std::vector<SchemaObject>& objects() const { return objects_; }
  // Triggers have names of their own; all else shares one set.
  const SchemaObject* Find(std::string_view name, bool trigger = false) const;
  const SchemaObject* FindTable(std::string_view name) const;
  const SchemaObject* TableAt(PageNumber root) const;
  // Worked out at the first call. Throws Unreadable.
  TableShape& ShapeOf(const SchemaObject& table) const;
  // Null if ShapeOf would throw.
  TableShape* TryShapeOf(const SchemaObject& table) const;

  TextEncoding encoding() const { return encoding_; }
  PageNumber sequence_root() const { return sequence_root_; }

 private:
  void Add(std::int64_t rowid, StoredRecord& record, const Schema* earlier);
  const SchemaObject* AtRow(std::int64_t rowid) const;
  void FindOwners();
  void FindTablesUnder(SchemaObject& object) const;
  TableDefinition DefinitionOf(const SchemaObject& table) const;

  TextEncoding encoding_;
  PageNumber sequence_root_ = 0;
  std::vector<SchemaObject> objects_;
  std::map<std::pair<bool, std::string>, std::size_t> by_name_;
  std::unordered_map<PageNumber, std::size_t> by_root_;
};

}  // namespace redoubt
