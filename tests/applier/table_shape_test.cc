// The parser of definitions, with SQLite's own account of them as the oracle.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <random>

#include "applier/rows/btree.h"
#include "applier/rows/schema/scratch.h"
#include "applier/rows/schema/table_shape.h"
#include "applier/rows/statement.h"
#include "applier/rows/text.h"

namespace redoubt {
namespace {

class DefinitionMaker {
 public:
  explicit DefinitionMaker(std::uint64_t seed) : chance_(seed) {}

  // Many of them are not valid.
  std::string Table() {
    count_ = 1 + chance_() % 5;
    std::string sql = "CREATE TABLE t" + Pick({"(", " /* ( */ (\n"});
    for (std::size_t i = 0; i < count_; ++i)
      sql += (i == 0 ? "" : Pick({",", " , ", ", -- a, b\n"})) + ColumnSql(i);
    for (auto i = chance_() % 3, first = i; i > 0; --i)
      sql += (i == first ? ", " : Pick({", ", " "})) + Constraint();
    return sql + ")" +
           Pick({"", "", "", " WITHOUT ROWID", "without rowid", " STRICT", " STRICT, WITHOUT ROWID"});
  }

 private:
  std::string Pick(std::initializer_list<const char*> choices) {
    return choices.begin()[chance_() % choices.size()];
  }
  std::string Name(std::size_t column) {
    static const std::vector<std::vector<std::string>> kSpellings = {{"a", "A", "[a]", "'a'"},
                                                                     {"\"b, c\"", "`B, C`"},
                                                                     {"key", "\"key\""},
                                                                     {"rowid", "ROWID"},
                                                                     {"generated", "[generated]"}};
    return kSpellings[column][chance_() % kSpellings[column].size()];
  }

  std::string ColumnSql(std::size_t column) {
    std::string sql = Name(column) + " " +
                      Pick({"",
                            "",
                            "INTEGER",
                            "integer",
                            "INTEGER",
                            "INT",
                            "\"INTEGER\"",
                            "[integer]",
                            "INTEGER(5)",
                            "'integer' x",
                            "TEXT",
                            "varchar(10, 2)",
                            "\"foo\" int",
                            "[a] text",
                            "\"\"",
                            "ANY",
                            "REAL",
                            "floating point",
                            "double /* int */ precision",
                            "blob",
                            "DECIMAL(+1)",
                            "generated"});
    for (auto i = chance_() % 3; i > 0; --i) {
      sql += Pick({" ", " ", " ", " CONSTRAINT \"unique\" ", " /* primary key */ "}) +
             Pick({"PRIMARY KEY",
                   "PRIMARY KEY DESC",
                   "PRIMARY KEY ASC ON CONFLICT FAIL AUTOINCREMENT",
                   "NOT NULL",
                   "NULL",
                   "UNIQUE",
                   "CHECK (a IS NOT NULL COLLATE nocase)",
                   "DEFAULT NULL",
                   "DEFAULT - 1.5e+3",
                   "DEFAULT x'00ff'",
                   "DEFAULT 'not null'",
                   "DEFAULT (1 + (2))",
                   "DEFAULT true",
                   "DEFAULT generated",
                   "COLLATE NOCASE",
                   "COLLATE 'rtrim'",
                   "REFERENCES p(a) ON DELETE SET NULL NOT DEFERRABLE",
                   "REFERENCES p ON UPDATE SET DEFAULT",
                   "AS (1)",
                   "GENERATED ALWAYS AS (CAST(2 AS text)) STORED",
                   "AS(3)VIRTUAL"});
    }
    return sql;
  }

  std::string Constraint() {
    std::string terms;
    for (auto i = 1 + chance_() % 5 / 2; i > 0; --i) {
      const std::string name = Name(chance_() % count_);
      terms += (terms.empty() ? "" : ", ") + (chance_() % 9 == 0 ? "(" + name + ")" : name) +
               Pick({"", "", "", " DESC", " COLLATE nocase", " COLLATE binary"});
    }
    const std::string kind = Pick({"PRIMARY KEY", "PRIMARY KEY", "UNIQUE", "CHECK", "FOREIGN KEY"});
    return Pick({"", "CONSTRAINT c "}) + kind +
           (kind == "CHECK"         ? "(1)"
            : kind == "FOREIGN KEY" ? "(a) REFERENCES p(x)"
                                    : "(" + terms + ")");
  }

  std::mt19937_64 chance_;
  std::size_t count_ = 0;
};

// By the types that SQLite gives a text and an integer. It does not tell INT from NUMERIC.
std::string ObservedAffinity(Connection& db, const std::string& column) {
  db.Execute("CREATE TABLE probe AS SELECT " + QuoteName(column) + " AS x FROM t");
  const std::string type = db.QueryText("SELECT type FROM pragma_table_info('probe')");
  db.Execute("DROP TABLE probe");
  return type.empty() ? "BLOB" : type == "NUM" ? "NUMERIC" : type;
}

void ExpectSameColumns(Connection& db, const TableShape& shape) {
  ASSERT_EQ(db.QueryText("SELECT count(*) FROM pragma_table_xinfo('t')"),
            std::to_string(shape.declared().size()));
  for (std::size_t i = 0; i < shape.declared().size(); ++i) {
    const DeclaredColumn& ours = shape.declared()[i];
    EXPECT_EQ(ours.affinity, ObservedAffinity(db, ours.name)) << ours.name;
    Statement theirs(
        db, "SELECT name, pk, hidden, dflt_value, \"notnull\" FROM pragma_table_xinfo('t') WHERE cid = ?");
    ASSERT_TRUE(theirs.Bind(static_cast<std::int64_t>(i)).Next());
    EXPECT_EQ(ours.name, theirs.Text(0));
    EXPECT_EQ(ours.key_position, theirs.Integer(1)) << ours.name;
    EXPECT_EQ(ours.kind, theirs.Integer(2)) << ours.name;
    if (ours.kind == DeclaredColumn::kOrdinary) {
      EXPECT_EQ(ours.default_sql,
                ours.default_sql.starts_with('(') ? "(" + theirs.Text(3) + ")" : theirs.Text(3));
    }
    EXPECT_TRUE(ours.key_position > 0 || ours.not_null == (theirs.Integer(4) != 0)) << ours.name;
  }
}

void ExpectSameKeys(Connection& db, const TableShape& shape) {
  const bool has_rowid = db.QueryText("SELECT wr FROM pragma_table_list('t')") == "0";
  const std::string key_index = db.QueryText("SELECT name FROM pragma_index_list('t') WHERE origin = 'pk'");
  const bool has_key = !db.QueryText("SELECT 1 FROM pragma_table_info('t') WHERE pk").empty();
  EXPECT_EQ(shape.layout().rowid == RowidAccess::kNone, !has_rowid);
  EXPECT_EQ(shape.layout().rowid == RowidAccess::kKeyColumn, has_key && key_index.empty());
  EXPECT_EQ(shape.autoincrements(),
            !db.QueryText("SELECT 1 FROM sqlite_schema WHERE name = 'sqlite_sequence'").empty());
  for (Statement unique(db, "SELECT cid FROM pragma_index_list('t') i, pragma_index_info(i.name)");
       unique.Next();)
    EXPECT_TRUE(shape.declared()[unique.Integer(0)].unique && shape.has_unique_index());

  const std::string parts = fmt::format("pragma_index_xinfo({})", QuoteText(key_index));
  for (std::size_t i = 0; i < shape.stored().size(); ++i) {
    const TableShape::Stored& stored = shape.stored()[i];
    Statement part(
        db, fmt::format("SELECT seqno, lower(coll), key FROM {} WHERE cid = {}", parts, stored.declared));
    const bool in_index = part.Next();
    EXPECT_EQ(stored.field, has_rowid ? i : static_cast<std::size_t>(part.Integer(0)));
    if (!in_index || part.Integer(2) == 0) continue;
    const std::string_view collation = KeyCollation(shape.layout().columns[i]);
    EXPECT_EQ(collation.empty() ? " COLLATE binary" : collation, " COLLATE " + part.Text(1));
  }
  EXPECT_EQ(std::to_string(shape.key_fields()),
            has_rowid ? "0" : db.QueryText("SELECT sum(key) FROM " + parts));
}

TEST(TableShape, AgreesWithSqlite) {
  const char* const full = std::getenv("REDOUBT_FULL");
  const std::uint64_t seeds = full != nullptr && *full == '1' ? 200000 : 6000;
  std::uint64_t valid = 0;
  for (std::uint64_t seed = 0; seed < seeds && !HasFailure(); ++seed) {
    const std::string sql = DefinitionMaker(seed).Table();
    Connection db = OpenScratchDatabase();
    if (!TryStatement(db, sql)) continue;
    ++valid;
    SCOPED_TRACE(sql);
    EXPECT_EQ(TableSyntax::Parse(sql)->Sql(), sql);
    const TableShape shape({.name = "t", .sql = sql});
    ExpectSameColumns(db, shape);
    ExpectSameKeys(db, shape);
  }
  EXPECT_GT(valid, seeds / 10);
}

TEST(TableShape, ReadsOrRefusesAnyDamagedText) {
  int read = 0, refused = 0;
  for (std::uint64_t seed = 0; seed < 5000; ++seed) {
    std::mt19937_64 chance(seed);
    std::string sql = DefinitionMaker(seed).Table();
    for (int cut = 0; cut < 3; ++cut) sql.erase(chance() % sql.size(), chance() % 4);
    try {
      const TableShape shape({.name = "t", .sql = sql});
      EXPECT_EQ(shape.stored().size(), shape.layout().columns.size());
      ++read;
    } catch (const Unreadable&) {
      ++refused;
    }
  }
  EXPECT_GT(read, 0);
  EXPECT_GT(refused, 0);
}

TEST(TableShape, PassesOverWhatNoSqliteKnowsYet) {
  TableShape shape(
      {.name = "t",
       .sql = "CREATE TABLE t(a INT NOT NULL SHARDED BY (x, y), b DEFAULT 1_000 MASKED, c AS (a ?? b) "
              "STORED, PRIMARY KEY (b) INCLUDE (a)) WITHOUT ROWID, COMPRESSED"});
  ASSERT_EQ(shape.stored().size(), 3U);
  EXPECT_EQ(shape.stored()[1].field, 0U);
  EXPECT_EQ(shape.Default(1), Value::Integer(1000));
  EXPECT_TRUE(shape.layout().columns[2].Is(Column::kGenerated));
}

}  // namespace
}  // namespace redoubt
