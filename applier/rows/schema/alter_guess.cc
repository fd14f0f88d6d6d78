#include "applier/rows/schema/alter_guess.h"

#include <algorithm>

#include "applier/rows/schema/sql_tokens.h"
#include "applier/rows/statement.h"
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

std::optional<AlterGuess> GuessColumns(const TableShape& before, const TableShape& after) {
  const DeclaredColumns &old_columns = before.declared(), &new_columns = after.declared();
  const std::string alter = "ALTER TABLE " + QuoteName(after.layout().name);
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
      guess.statements.push_back(fmt::format("{} RENAME COLUMN {} TO {}", alter, QuoteName(old.name),
                                             Tokenize(next->definition)[0].text));
    } else if (survives) {
      return std::nullopt;
    } else {
      drops.push_back(alter + " DROP COLUMN " + QuoteName(old.name));
    }
  }
  guess.moves_fields = !drops.empty();
  guess.rewrites_others = !drops.empty() || !guess.statements.empty();
  for (std::size_t i = origins.size(); i < new_columns.size(); ++i) {
    // Whether the old rows would pass is not known.
    if (new_columns[i].kind != DeclaredColumn::kOrdinary && new_columns[i].not_null) return std::nullopt;
    guess.statements.push_back(alter + " ADD COLUMN " + new_columns[i].definition);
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

// Some columns can be added to an empty table only, and the table to be altered may not be.
void InsertAnyRow(Connection& scratch, const TableShape& table) {
  std::string values;
  for (const DeclaredColumn& column : table.declared()) {
    if (column.kind != DeclaredColumn::kOrdinary) continue;
    values += values.empty() ? "" : ", ";
    values += column.affinity == "BLOB" ? "CAST('1' AS BLOB)" : "1";
  }
  scratch.Execute(fmt::format("INSERT INTO {} VALUES ({})", QuoteName(table.layout().name), values));
}

bool TryGuess(AlterGuess& guess, const SchemaObject& old_table, const Schema& after,
              const SchemaObject& new_table) {
  Connection scratch = OpenScratchDatabase(after.encoding());
  Statement(scratch, old_table.sql).Run();
  if (std::count(guess.old_fields.begin(), guess.old_fields.end(), kNoField) > 0) {
    InsertAnyRow(scratch, *old_table.shape);
  }
  std::vector<const SchemaObject*> namesakes;
  for (const SchemaObject* index : old_table.indexes) {
    const SchemaObject* namesake = after.Find(index->name);
    if (std::count(new_table.indexes.begin(), new_table.indexes.end(), namesake) == 0) continue;
    if (!old_table.shape->IsPortableIndex(index->sql)) continue;
    Statement(scratch, index->sql).Run();
    namesakes.push_back(namesake);
  }

  if (old_table.name != new_table.name) {
    const std::string aside(kRenamingPrefix);
    scratch.Execute(RenameTableSql(old_table.name, aside) + ";" + RenameTableSql(aside, new_table.name));
  }
  for (const std::string& statement : guess.statements) Statement(scratch, statement).Run();

  for (const SchemaObject* index : namesakes) {
    if (StoredSql(scratch, index->name) == index->sql) guess.kept_indexes.insert(index->name);
  }
  // In the same tree, other text is the trace of a rename; in another tree, of a rebuild.
  const std::string result = StoredSql(scratch, new_table.name);
  return result == new_table.sql ||
         (old_table.root == new_table.root && DefineSameTable(result, new_table.sql));
}

}  // namespace

std::optional<AlterGuess> GuessAlter(const Schema& before, const SchemaObject& old_table, const Schema& after,
                                     const SchemaObject& new_table) {
  const TableShape *old_shape = before.TryShapeOf(old_table), *new_shape = after.TryShapeOf(new_table);
  if (old_shape == nullptr || new_shape == nullptr || !old_shape->is_portable() ||
      !new_shape->is_portable()) {
    return std::nullopt;
  }
  std::optional<AlterGuess> guess = GuessColumns(*old_shape, *new_shape);
  try {
    if (guess && TryGuess(*guess, old_table, after, new_table)) return guess;
  } catch (const SqliteError&) {
    // SQLite refuses the guess.
  }
  return std::nullopt;
}

std::string RenameTableSql(std::string_view from, std::string_view to) {
  return fmt::format("ALTER TABLE {} RENAME TO {}", QuoteName(from), QuoteName(to));
}

std::string StoredSql(Connection& scratch, std::string_view name) {
  return scratch.QueryText("SELECT sql FROM sqlite_schema WHERE name = " + QuoteText(name));
}

}  // namespace redoubt
