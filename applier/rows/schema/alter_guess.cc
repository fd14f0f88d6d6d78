#include "applier/rows/schema/alter_guess.h"

#include <algorithm>

#include "applier/rows/schema/scratch.h"
#include "applier/rows/schema/sql_tokens.h"
#include "applier/rows/schema/table_edit.h"
#include "applier/rows/text.h"

namespace redoubt {
namespace {

using DeclaredColumns = std::vector<DeclaredColumn>;

bool HasColumn(const DeclaredColumns& columns, const std::string& name) {
  return std::any_of(columns.begin(), columns.end(),
                     [&](const auto& other) { return SameName(other.name, name); });
}

bool DifferInNameAlone(const DeclaredColumn& a, const DeclaredColumn& b) {
  return a.affinity == b.affinity && a.default_sql == b.default_sql && a.not_null == b.not_null &&
         a.key_position == b.key_position && a.kind == b.kind;
}

// Some columns can be added to an empty table only, and the table to be altered may not be.
bool CanBeAddedToRows(const DeclaredColumn& column) {
  if (column.kind != DeclaredColumn::kOrdinary)
    return column.kind == DeclaredColumn::kVirtual && !column.not_null;
  Connection scratch = OpenScratchDatabase();
  scratch.Execute("CREATE TABLE t(a); INSERT INTO t VALUES (1)");
  return TryStatement(
      scratch, fmt::format("ALTER TABLE t ADD COLUMN b {} DEFAULT {}", column.not_null ? "NOT NULL" : "",
                           column.default_sql.empty() ? "NULL" : WithoutDigitSeparators(column.default_sql)));
}

std::optional<AlterGuess> GuessColumns(const TableShape& before, const TableShape& after) {
  const DeclaredColumns &old_columns = before.declared(), &new_columns = after.declared();
  const std::string& table = after.layout().name;
  AlterGuess guess;
  std::vector<std::string> drops;
  std::vector<std::size_t> origins;  // For each new column that is not added, the old one.
  for (std::size_t i = 0; i < old_columns.size(); ++i) {
    const DeclaredColumn& old = old_columns[i];
    const DeclaredColumn* next = origins.size() < new_columns.size() ? &new_columns[origins.size()] : nullptr;
    const bool survives = HasColumn(new_columns, old.name);
    if (next != nullptr &&
        (SameName(old.name, next->name) ||
         (!survives && !HasColumn(old_columns, next->name) && DifferInNameAlone(old, *next)))) {
      origins.push_back(i);
      if (old.name == next->name) continue;
      const std::string written(Tokenize(next->definition)[0].text);
      guess.statements.push_back(ColumnEdit{ColumnEdit::kRename, old.name, written}.Sql(table));
    } else if (survives) {
      return std::nullopt;
    } else {
      drops.push_back(ColumnEdit{ColumnEdit::kDrop, old.name}.Sql(table));
    }
  }
  guess.moves_fields = !drops.empty();
  guess.rewrites_others = !drops.empty() || !guess.statements.empty();
  for (std::size_t i = origins.size(); i < new_columns.size(); ++i) {
    if (!CanBeAddedToRows(new_columns[i])) return std::nullopt;
    guess.statements.push_back(
        ColumnEdit{.kind = ColumnEdit::kAdd, .text = new_columns[i].definition}.Sql(table));
  }
  guess.statements.insert(guess.statements.end(), drops.begin(), drops.end());

  std::vector<std::size_t> fields(old_columns.size(), kNoField);
  for (const TableShape::Stored& column : before.stored()) fields[column.declared] = column.field;
  for (const TableShape::Stored& column : after.stored()) {
    guess.old_fields.push_back(column.declared < origins.size() ? fields[origins[column.declared]]
                                                                : kNoField);
  }
  return guess;
}

bool TryGuess(AlterGuess& guess, const SchemaObject& old_table, const Schema& after,
              const SchemaObject& new_table) {
  Connection scratch = OpenScratchDatabase(after.encoding());
  RunWithStandIns(scratch, old_table.sql);
  std::vector<const SchemaObject*> namesakes;
  for (const SchemaObject* index : old_table.indexes) {
    const SchemaObject* namesake = after.Find(index->name);
    if (std::count(new_table.indexes.begin(), new_table.indexes.end(), namesake) == 0) continue;
    RunWithStandIns(scratch, index->sql);
    namesakes.push_back(namesake);
  }

  if (old_table.name != new_table.name) {
    const std::string aside(kRenamingPrefix);
    scratch.Execute(RenameTableSql(old_table.name, aside) + ";" + RenameTableSql(aside, new_table.name));
  }
  for (const std::string& statement : guess.statements) RunWithStandIns(scratch, statement);

  for (const SchemaObject* index : namesakes) {
    if (IsStoredAs(scratch, index->name, index->sql)) guess.kept_indexes.insert(index->name);
  }
  // In the same tree, other text is the trace of a rename; in another tree, of a rebuild.
  const std::string result = StoredSql(scratch, new_table.name),
                    wanted = WithoutDigitSeparators(new_table.sql);
  return result == wanted || (old_table.root == new_table.root && DefineSameTable(result, wanted));
}

}  // namespace

std::optional<AlterGuess> GuessAlter(const Schema& before, const SchemaObject& old_table, const Schema& after,
                                     const SchemaObject& new_table) {
  const TableShape *old_shape = before.TryShapeOf(old_table), *new_shape = after.TryShapeOf(new_table);
  if (old_shape == nullptr || new_shape == nullptr) return std::nullopt;
  std::optional<AlterGuess> guess = GuessColumns(*old_shape, *new_shape);
  try {
    if (guess && TryGuess(*guess, old_table, after, new_table)) return guess;
  } catch (const SqliteError&) {
    // SQLite refuses the guess.
  }
  return std::nullopt;
}

}  // namespace redoubt
