// What a table's SQL means, learned by running it in an empty SQLite database.
#pragma once

#include <optional>

#include "applier/rows/change.h"
#include "shared/sqlite/connection.h"

namespace redoubt {

// A database in memory, where a definition can be tried.
Connection OpenScratchDatabase(TextEncoding encoding);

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

  // A definition that needs a collation or a function of the application's cannot run elsewhere. Such a table
  // is passed on with its columns and key alone, and such an index not at all.
  bool is_portable() const { return portable_sql_ == definition_.sql; }
  const std::string& portable_sql() const { return portable_sql_; }
  bool IsPortableIndex(const std::string& sql) const;

  // The column's value in a record written before the column was added.
  const Value& Default(std::size_t column);

 private:
  struct OwnedValue {
    Value value;
    std::string bytes;
  };

  void ReadColumns(Connection& scratch);
  void ReadIndexes(Connection& scratch);
  void MarkUnique(std::size_t column);
  void MarkUniqueIfMentioned(std::string_view sql);
  void LayOut(Connection& scratch, bool portable);
  std::string PlainDefinition(Connection& scratch) const;

  TableDefinition definition_;
  TableLayout layout_;
  std::vector<DeclaredColumn> declared_;
  std::vector<Stored> stored_;
  std::vector<std::size_t> record_order_;  // Declared columns, for a table without rowids.
  std::size_t key_fields_ = 0;
  bool has_rowid_ = true, has_key_index_ = false, has_unique_index_ = false, autoincrements_ = false;
  std::string portable_sql_;
  std::vector<std::string> portable_indexes_;
  std::vector<std::optional<OwnedValue>> defaults_;
};

}  // namespace redoubt
