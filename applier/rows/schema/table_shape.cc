#include "applier/rows/schema/table_shape.h"

#include <algorithm>
#include <utility>

#include "applier/rows/btree.h"
#include "applier/rows/schema/sql_tokens.h"
#include "applier/rows/statement.h"
#include "applier/rows/text.h"

namespace redoubt {
namespace {

std::string_view AffinityOf(std::string_view declared_type, bool strict) {
  const std::string type = FoldName(declared_type);
  const auto has = [&](const char* part) { return type.find(part) != std::string::npos; };
  if (has("int")) return "INT";
  if (has("char") || has("clob") || has("text")) return "TEXT";
  if (has("blob") || type.empty() || (strict && type == "any")) return "BLOB";
  return has("real") || has("floa") || has("doub") ? "REAL" : "NUMERIC";
}

bool TryStatement(Connection& scratch, const std::string& sql) {
  try {
    Statement(scratch, sql).Run();
    return true;
  } catch (const SqliteError&) {
    return false;
  }
}

// Runs DDL, with a stand-in for each collation and function that it lacks. The stand-ins are never called.
void RunWithStandIns(Connection& scratch, const std::string& sql) {
  constexpr std::string_view kNoFunction = "no such function: ",
                             kNoCollation = "no such collation sequence: ";
  for (std::string last; true;) {
    try {
      return Statement(scratch, sql).Run();
    } catch (const SqliteError&) {
      const std::string message = sqlite3_errmsg(scratch.get());
      if (std::exchange(last, message) == message) throw;
      if (message.starts_with(kNoFunction)) {
        sqlite3_create_function(
            scratch.get(), message.c_str() + kNoFunction.size(), -1, SQLITE_UTF8 | SQLITE_DETERMINISTIC,
            nullptr, [](sqlite3_context*, int, sqlite3_value**) {}, nullptr, nullptr);
      } else if (message.starts_with(kNoCollation)) {
        sqlite3_create_collation(scratch.get(), message.c_str() + kNoCollation.size(), SQLITE_UTF8, nullptr,
                                 [](void*, int, const void*, int, const void*) { return 0; });
      } else {
        throw;
      }
    }
  }
}

struct ColumnMetadata {
  std::string collation;
  bool autoincrements;
};

ColumnMetadata MetadataOf(Connection& scratch, const std::string& table, const std::string& column) {
  const char* collation = nullptr;
  int autoincrements = 0;
  scratch.Check(sqlite3_table_column_metadata(scratch.get(), "main", table.c_str(), column.c_str(), nullptr,
                                              &collation, nullptr, nullptr, &autoincrements));
  return {FoldName(collation), autoincrements != 0};
}

}  // namespace

Connection OpenScratchDatabase(TextEncoding encoding) {
  Connection scratch(":memory:", SQLITE_OPEN_READWRITE);
  SetEncoding(scratch, encoding);
  scratch.Execute("PRAGMA ignore_check_constraints = ON; PRAGMA foreign_keys = OFF");
  return scratch;
}

TableShape::TableShape(TableDefinition definition) : definition_(std::move(definition)) {
  try {
    if (TableParts(definition_.sql).empty()) throw Unreadable("its definition has no columns");
    Connection plain = OpenScratchDatabase(definition_.encoding);
    const bool portable = TryStatement(plain, definition_.sql);
    const auto find_portable_indexes = [&] {
      for (const std::string& index : definition_.indexes) {
        if (TryStatement(plain, index)) portable_indexes_.push_back(index);
      }
    };
    if (portable) find_portable_indexes();

    std::optional<Connection> with_stand_ins;
    if (!portable || portable_indexes_.size() < definition_.indexes.size()) {
      with_stand_ins = OpenScratchDatabase(definition_.encoding);
      RunWithStandIns(*with_stand_ins, definition_.sql);
      for (const std::string& index : definition_.indexes) RunWithStandIns(*with_stand_ins, index);
    }
    Connection& scratch = with_stand_ins ? *with_stand_ins : plain;
    ReadColumns(scratch);
    ReadIndexes(scratch);
    LayOut(scratch, portable);

    portable_sql_ = portable ? definition_.sql : PlainDefinition(scratch);
    if (portable) return;
    // An index may name a column that the plain table lacks, which must not pass for a string.
    sqlite3_db_config(plain.get(), SQLITE_DBCONFIG_DQS_DDL, 0, nullptr);
    plain.Execute(portable_sql_);
    find_portable_indexes();
  } catch (const SqliteError& error) {
    throw Unreadable(fmt::format("its definition is not understood: {}", error.what()));
  }
}

void TableShape::ReadColumns(Connection& scratch) {
  const std::string name = QuoteText(definition_.name);
  Statement table(scratch, "PRAGMA main.table_list(" + name + ")");
  if (!table.Next()) throw Unreadable("its definition is that of another table");
  has_rowid_ = table.Integer(4) == 0;
  const bool strict = table.Integer(5) != 0;

  const std::vector<std::string_view> parts = TableParts(definition_.sql);
  for (Statement column(scratch, "PRAGMA table_xinfo(" + name + ")"); column.Next();) {
    if (declared_.size() == parts.size()) throw Unreadable("its definition is not understood");
    declared_.push_back({.name = column.Text(1),
                         .definition = std::string(parts[declared_.size()]),
                         .affinity = AffinityOf(column.Text(2), strict),
                         .default_sql = column.Text(4),
                         .not_null = column.Integer(3) != 0,
                         .key_position = static_cast<int>(column.Integer(5)),
                         .kind = static_cast<DeclaredColumn::Kind>(column.Integer(6))});
  }
}

void TableShape::ReadIndexes(Connection& scratch) {
  for (Statement index(scratch, "PRAGMA index_list(" + QuoteText(definition_.name) + ")"); index.Next();) {
    if (index.Integer(2) == 0) continue;
    has_unique_index_ = true;
    const bool is_key = index.Text(3) == "pk";
    has_key_index_ |= is_key;
    const std::string name = QuoteText(index.Text(1));
    bool has_expressions = index.Integer(4) != 0;
    for (Statement part(scratch, "PRAGMA index_xinfo(" + name + ")"); part.Next();) {
      const std::int64_t column = part.Integer(1);
      const bool is_indexed = part.Integer(5) != 0;
      if (is_indexed && column < 0) has_expressions = true;
      if (is_indexed && column >= 0) MarkUnique(column);
      if (!is_key || has_rowid_) continue;
      record_order_.push_back(column);
      if (is_indexed) ++key_fields_;
    }
    if (has_expressions) {
      MarkUniqueIfMentioned(scratch.QueryText("SELECT sql FROM sqlite_schema WHERE name = " + name));
    }
  }
}

void TableShape::MarkUnique(std::size_t column) {
  DeclaredColumn& declared = declared_[column];
  if (std::exchange(declared.unique, true)) return;
  if (declared.kind != DeclaredColumn::kOrdinary) MarkUniqueIfMentioned(declared.definition);
}

void TableShape::MarkUniqueIfMentioned(std::string_view sql) {
  const std::set<std::string> names = MentionedNames(sql);
  for (std::size_t i = 0; i < declared_.size(); ++i) {
    if (names.contains(FoldName(declared_[i].name))) MarkUnique(i);
  }
}

void TableShape::LayOut(Connection& scratch, bool portable) {
  layout_ = {definition_.name, definition_.owner, definition_.encoding};
  for (std::size_t i = 0; i < declared_.size(); ++i) {
    const DeclaredColumn& declared = declared_[i];
    if (declared.kind == DeclaredColumn::kVirtual) continue;
    Column column{declared.name};
    if (declared.kind == DeclaredColumn::kStored && portable) column.flags |= Column::kGenerated;
    if (declared.key_position > 0) {
      const ColumnMetadata metadata = MetadataOf(scratch, definition_.name, declared.name);
      column.flags |= Column::kKey | (metadata.collation == "binary" ? 0 : Column::kCollated);
      autoincrements_ |= metadata.autoincrements && portable;
      if (!has_key_index_) layout_.rowid = RowidAccess::kKeyColumn;
    }
    const std::size_t field =
        has_rowid_ ? stored_.size()
                   : std::find(record_order_.begin(), record_order_.end(), i) - record_order_.begin();
    stored_.push_back({i, field, declared.affinity == "REAL", declared.unique});
    layout_.columns.push_back(std::move(column));
  }
  defaults_.resize(stored_.size());

  if (!has_rowid_ || layout_.rowid == RowidAccess::kKeyColumn) return;
  for (const RowidAccess access :
       {RowidAccess::kRowid, RowidAccess::kUnderscored, RowidAccess::kOid, RowidAccess::kShadowed}) {
    layout_.rowid = access;
    const auto takes_name = [&](const DeclaredColumn& column) {
      return SameName(column.name, layout_.rowid_name());
    };
    if (std::none_of(declared_.begin(), declared_.end(), takes_name)) break;
  }
}

std::string TableShape::PlainDefinition(Connection& scratch) const {
  std::string columns;
  std::vector<std::string> key;
  for (const Stored& stored : stored_) {
    const DeclaredColumn& column = declared_[stored.declared];
    const bool is_rowid = column.key_position > 0 && layout_.rowid == RowidAccess::kKeyColumn;
    columns += fmt::format("{}{} {}", columns.empty() ? "" : ", ", QuoteName(column.name),
                           is_rowid ? "INTEGER" : column.affinity);
    // A key's index may have a collation of its own, under which the column's would find duplicates.
    const std::string collation = MetadataOf(scratch, definition_.name, column.name).collation;
    if (collation == "nocase" || collation == "rtrim") columns += " COLLATE " + collation;
    if (column.key_position == 0) continue;
    key.resize(std::max<std::size_t>(key.size(), column.key_position));
    key[column.key_position - 1] = QuoteName(column.name) + (is_rowid ? "" : " COLLATE binary");
  }
  std::erase(key, "");
  for (std::size_t i = 0; i < key.size(); ++i) columns += (i == 0 ? ", PRIMARY KEY (" : ", ") + key[i];
  return fmt::format("CREATE TABLE {} ({}{}){}", QuoteName(definition_.name), columns, key.empty() ? "" : ")",
                     has_rowid_ ? "" : " WITHOUT ROWID");
}

bool TableShape::IsPortableIndex(const std::string& sql) const {
  return std::find(portable_indexes_.begin(), portable_indexes_.end(), sql) != portable_indexes_.end();
}

const Value& TableShape::Default(std::size_t column) {
  std::optional<OwnedValue>& known = defaults_[column];
  if (known) return known->value;
  known.emplace();
  const DeclaredColumn& declared = declared_[stored_[column].declared];
  if (declared.default_sql.empty()) return known->value;

  // SQLite fills in a short record by other rules than it does an INSERT, so make a short record.
  Connection scratch = OpenScratchDatabase(definition_.encoding);
  scratch.Execute("CREATE TABLE t(a); INSERT INTO t VALUES (1)");
  const std::string add = fmt::format("ALTER TABLE t ADD COLUMN b {} DEFAULT ", declared.affinity);
  if (TryStatement(scratch, add + declared.default_sql) ||
      TryStatement(scratch, add + "(" + declared.default_sql + "\n)")) {
    Statement row(scratch, "SELECT b, CAST(b AS BLOB) FROM t");
    row.Next();
    known->value = row.Get(0);
    known->bytes = row.Text(1);
    if (known->value.type >= Value::kText) known->value.bytes = known->bytes;
  }
  return known->value;
}

}  // namespace redoubt
