// How a table's rows are stored, as its SQL says. This SQLite need not accept that SQL.
#pragma once

#include <optional>

#include "applier/rows/change.h"
#include "applier/rows/schema/table_syntax.h"

namespace redoubt {

struct DeclaredColumn {
  enum Kind { kOrdinary = 0, kVirtual = 2, kStored = 3 };  // As PRAGMA table_xinfo has them.

  std::string name;
  std::string definition;  // Its part of the CREATE TABLE.
  std::string_view affinity;
  std::string default_sql;
  bool not_null = false;
  int key_position = 0;  // From 1; 0 outside the primary key.
  Kind kind = kOrdinary;
  bool unique = false;  // A change to it may collide with another row.
};

struct TableDefinition {
  friend bool operator==(const TableDefinition&, const TableDefinition&) = default;

  std::string name, owner, sql;
  std::vector<std::string> indexes;  // Their SQL.
  TextEncoding encoding = TextEncoding::kUtf8;
};

class TableShape {
 public:
  // Where and how a column of the layout is stored.
  struct Stored {
    std::size_t declared, field;
    bool is_real;  // Whole numbers may be stored as integers.
    bool unique;
  };

  // Throws Unreadable.
  explicit TableShape(TableDefinition definition);

  const TableDefinition& definition() const { return definition_; }
  const TableLayout& layout() const { return layout_; }
  const std::vector<DeclaredColumn>& declared() const { return declared_; }
  const std::vector<Stored>& stored() const { return stored_; }
  // How many fields the key takes at the start of a record, in a table without rowids.
  std::size_t key_fields() const { return key_fields_; }
  bool has_unique_index() const { return has_unique_index_; }
  bool autoincrements() const { return autoincrements_; }

  // The column's value in a record written before the column was added.
  const Value& Default(std::size_t column);

 private:
  struct OwnedValue {
    Value value;
    std::string bytes;
  };

  void ReadColumns(const TableSyntax& syntax, const PrimaryKey& key);
  void FindUniqueColumns(const TableSyntax& syntax, const PrimaryKey& key);
  void MarkUnique(std::size_t column);
  void MarkUniqueIfMentioned(std::string_view sql);
  void LayOut(const TableSyntax& syntax, const PrimaryKey& key);
  void NameRowid();

  TableDefinition definition_;
  TableLayout layout_;
  std::vector<DeclaredColumn> declared_;
  std::vector<Stored> stored_;
  std::size_t key_fields_ = 0;
  bool has_unique_index_ = false, autoincrements_ = false;
  std::vector<std::optional<OwnedValue>> defaults_;
};

}  // namespace redoubt
