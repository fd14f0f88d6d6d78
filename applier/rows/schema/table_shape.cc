#include "applier/rows/schema/table_shape.h"

#include <algorithm>
#include <utility>

#include "applier/rows/btree.h"
#include "applier/rows/schema/scratch.h"
#include "applier/rows/schema/sql_tokens.h"
#include "applier/rows/statement.h"
#include "applier/rows/text.h"

namespace redoubt {
namespace {

bool HasCheck(const TableSyntax& table) {
  return std::ranges::count(table.constraints, Clause::kCheck, &Clause::kind) > 0 ||
         std::ranges::any_of(table.columns,
                             [](const ColumnSyntax& c) { return c.Find(Clause::kCheck) != nullptr; });
}

std::uint8_t KeyFlags(const ColumnSyntax& column, const KeyTerm& term) {
  if (term.collation == "nocase") return Column::kKey | Column::kCollated | Column::kNocase;
  if (term.collation == "rtrim") return Column::kKey | Column::kCollated | Column::kRtrim;
  return Column::kKey |
         (term.collation == "binary" && column.Collation() == "binary" ? 0 : Column::kCollated);
}

}  // namespace

TableShape::TableShape(TableDefinition definition) : definition_(std::move(definition)) {
  const std::optional<TableSyntax> syntax = TableSyntax::Parse(definition_.sql);
  if (!syntax) throw Unreadable("its definition has no columns");
  const std::optional<PrimaryKey> key = syntax->Key();
  if (!key) throw Unreadable("its definition has a key that is not of its columns");
  autoincrements_ = key->autoincrements;
  ReadColumns(*syntax, *key);
  FindUniqueColumns(*syntax, *key);
  LayOut(*syntax, *key);
  if (stored_.empty()) throw Unreadable("its definition has no stored column");
}

void TableShape::ReadColumns(const TableSyntax& syntax, const PrimaryKey& key) {
  for (const ColumnSyntax& column : syntax.columns) {
    const Clause* default_value = column.Find(Clause::kDefault);
    declared_.push_back({.name = column.name,
                         .definition = column.Sql(),
                         .affinity = syntax.AffinityOf(column),
                         .default_sql = default_value == nullptr ? "" : default_value->argument,
                         .not_null = column.Find(Clause::kNotNull) != nullptr,
                         .kind = column.IsVirtual()                           ? DeclaredColumn::kVirtual
                                 : column.Find(Clause::kGenerated) != nullptr ? DeclaredColumn::kStored
                                                                              : DeclaredColumn::kOrdinary});
  }
  for (std::size_t i = key.terms.size(); i > 0; --i)
    declared_[key.terms[i - 1].column].key_position = static_cast<int>(i);
}

void TableShape::FindUniqueColumns(const TableSyntax& syntax, const PrimaryKey& key) {
  for (std::size_t i = 0; i < declared_.size(); ++i) {
    if ((declared_[i].key_position > 0 && !key.is_rowid) ||
        syntax.columns[i].Find(Clause::kUnique) != nullptr)
      MarkUnique(i);
  }
  for (const Clause& clause : syntax.constraints) {
    if (clause.kind == Clause::kUnique) MarkUniqueIfMentioned(clause.argument);
  }
  for (const std::string& index : definition_.indexes) {
    if (Tokenize(index)[1].Is("unique")) MarkUniqueIfMentioned(FromFirstBracket(index));
  }
}

void TableShape::MarkUnique(std::size_t column) {
  has_unique_index_ = true;
  DeclaredColumn& declared = declared_[column];
  if (std::exchange(declared.unique, true)) return;
  if (declared.kind != DeclaredColumn::kOrdinary) MarkUniqueIfMentioned(declared.definition);
}

void TableShape::MarkUniqueIfMentioned(std::string_view sql) {
  has_unique_index_ = true;
  const std::set<std::string> names = MentionedNames(sql);
  for (std::size_t i = 0; i < declared_.size(); ++i) {
    if (names.contains(FoldName(declared_[i].name))) MarkUnique(i);
  }
}

void TableShape::LayOut(const TableSyntax& syntax, const PrimaryKey& key) {
  layout_ = {definition_.name, definition_.owner, definition_.encoding};
  // Without rowids, a record starts with the key.
  key_fields_ = syntax.has_rowid ? 0 : key.terms.size();
  std::size_t next_field = key_fields_;
  const std::uint8_t common_flags = HasCheck(syntax) ? Column::kChecked : 0;
  for (std::size_t i = 0; i < declared_.size(); ++i) {
    const DeclaredColumn& declared = declared_[i];
    if (declared.kind == DeclaredColumn::kVirtual) continue;
    Column column{declared.name, common_flags};
    if (declared.kind == DeclaredColumn::kStored) column.flags |= Column::kGenerated;
    const bool in_key = declared.key_position > 0;
    if (in_key)
      column.flags |= key.is_rowid ? std::uint8_t{Column::kKey}
                                   : KeyFlags(syntax.columns[i], key.terms[declared.key_position - 1]);
    const std::size_t field = in_key && !syntax.has_rowid ? declared.key_position - 1 : next_field++;
    stored_.push_back({i, field, declared.affinity == "REAL", declared.unique});
    layout_.columns.push_back(std::move(column));
  }
  defaults_.resize(stored_.size());
  if (key.is_rowid) {
    layout_.rowid = RowidAccess::kKeyColumn;
  } else if (syntax.has_rowid) {
    NameRowid();
  }
}

void TableShape::NameRowid() {
  for (const RowidAccess access :
       {RowidAccess::kRowid, RowidAccess::kUnderscored, RowidAccess::kOid, RowidAccess::kShadowed}) {
    layout_.rowid = access;
    const auto takes_name = [&](const DeclaredColumn& column) {
      return SameName(column.name, layout_.rowid_name());
    };
    if (std::none_of(declared_.begin(), declared_.end(), takes_name)) break;
  }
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
  if (TryStatement(scratch, fmt::format("ALTER TABLE t ADD COLUMN b {} DEFAULT {}", declared.affinity,
                                        WithoutDigitSeparators(declared.default_sql)))) {
    Statement row(scratch, "SELECT b, CAST(b AS BLOB) FROM t");
    row.Next();
    known->value = row.Get(0);
    known->bytes = row.Text(1);
    if (known->value.type >= Value::kText) known->value.bytes = known->bytes;
  }
  return known->value;
}

}  // namespace redoubt
