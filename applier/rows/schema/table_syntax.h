// The structure of a CREATE TABLE, whichever SQLite wrote it. Expressions are passed over, and words that are
// not known stay with the clause before them.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

namespace redoubt {

// A constraint of a column or of the table, or a column's default, collation or formula.
struct Clause {
  enum Kind { kPrimaryKey, kUnique, kNotNull, kCheck, kDefault, kCollate, kForeignKey, kGenerated, kOther };

  Kind kind = kOther;
  std::string gap;       // What stands between it and the text before.
  std::string text;      // With its CONSTRAINT name.
  std::string argument;  // Its first brackets with their content, a default's value, or a folded collation.
  bool stored = false, descending = false, autoincrements = false;
};

struct ColumnSyntax {
  // The last of its kind, which is the one that counts; null if there is none.
  const Clause* Find(Clause::Kind kind) const;
  bool IsVirtual() const;
  // Folded.
  std::string Collation() const;
  std::string Sql() const;

  std::string gap, name, written_name, type_gap, type;
  std::vector<Clause> clauses;
};

struct KeyTerm {
  friend bool operator==(const KeyTerm&, const KeyTerm&) = default;

  std::size_t column = 0;
  std::string collation;  // Folded.
};

struct PrimaryKey {
  std::vector<KeyTerm> terms;  // As its index has them.
  bool is_rowid = false, autoincrements = false;
};

struct TableSyntax {
  // Nothing if it has no list of columns.
  static std::optional<TableSyntax> Parse(std::string_view sql);
  // The text that was parsed, with any changes made here.
  std::string Sql() const;

  // The number of columns if there is none of that name.
  std::size_t IndexOf(std::string_view column) const;
  // "INT", "TEXT", "BLOB", "REAL" or "NUMERIC".
  std::string_view AffinityOf(const ColumnSyntax& column) const;
  // Nothing if it names something other than a column.
  std::optional<PrimaryKey> Key() const;

  std::string head;  // All before the first column.
  std::vector<ColumnSyntax> columns;
  std::vector<Clause> constraints;
  std::string tail;  // All after the last of them.
  bool has_rowid = true, strict = false;
};

ColumnSyntax ParseColumn(std::string_view definition);

// Folded. The names in an expression that may be those of columns.
std::set<std::string> ColumnsNamedIn(std::string_view expression);
// The same for a clause, without the columns that a foreign key refers to.
std::set<std::string> ColumnsNamedIn(const Clause& clause);

}  // namespace redoubt
