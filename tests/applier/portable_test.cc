#include "applier/rows/schema/portable.h"

#include <gtest/gtest.h>

#include "applier/rows/schema/scratch.h"

namespace redoubt {
namespace {

TEST(Portable, WithoutColumns) {
  const struct {
    const char *rule, *before, *after;
  } cases[] = {
      {"the first column", "CREATE TABLE t(x TEXT, a, b)", "CREATE TABLE t(a, b)"},
      {"the last, in any spelling", "CREATE TABLE t(a, -- note\n [X] UNIQUE) STRICT",
       "CREATE TABLE t(a) STRICT"},
      {"another column's check", "CREATE TABLE t(a CHECK(a > x)NOT NULL, x)", "CREATE TABLE t(a NOT NULL)"},
      {"constraints with no comma between", "CREATE TABLE t(a, x, UNIQUE (a, 'x') PRIMARY KEY (a))",
       "CREATE TABLE t(a, PRIMARY KEY (a))"},
      {"its foreign key, but not one that names its like",
       "CREATE TABLE t(a REFERENCES p(x), x, FOREIGN KEY (x) REFERENCES p)",
       "CREATE TABLE t(a REFERENCES p(x))"},
      {"a string is no mention", "CREATE TABLE t(a CHECK (a != 'x') DEFAULT x, x)",
       "CREATE TABLE t(a CHECK (a != 'x') DEFAULT x)"},
      {"columns computed from it", "CREATE TABLE t(w AS (v), v AS (x), s INT AS (x) STORED, x, CHECK (w))",
       "CREATE TABLE t(s INT)"},
  };
  for (const auto& c : cases) EXPECT_EQ(WithoutColumns(c.before, {"x"}), c.after) << c.rule;
}

TEST(Portable, IndexIsKeptOnlyIfEverySqliteComputesItAlike) {
  const PortableTable table =
      MakePortable("t", "CREATE TABLE t(id INTEGER PRIMARY KEY, s TEXT, n INT, r REAL, o COLLATE own)",
                   Destination::kReplica);
  const auto why = [&](const std::string& body) {
    return WhyIndexIsLeftOut("CREATE INDEX i ON t" + body, &table);
  };
  for (const char* body :
       {"(s COLLATE nocase DESC, r)", "(lower(s), n) WHERE n IN (1, 2) AND length(s) > 0", "(r * 1.5 - n)",
        "(s || id)", "(substr(s, instr(s, '@') + 1))", "(coalesce(r, 0))", "(n + 1_000)", "(CAST(s AS INT))"})
    EXPECT_EQ(why(body), "") << body;
  for (const char* body :
       {"(date(s))", "(s->>'a')", "(json_extract(s, '$'))", "(round(r))", "(printf('%d', n))", "(own(s))",
        "(r || '')", "(lower(n))", "(CAST(r AS TEXT))", "(CAST(s AS REAL))", "(s + 0)", "(2 * trim(s))",
        "(trim(s) * 2)", "(r * 1.5e300)", "(s) WHERE s LIKE 'a%'", "(s COLLATE own)", "(o)", "(lower(s, s))"})
    EXPECT_NE(why(body), "") << body;
}

TEST(Portable, ViewIsJudgedByItsFunctions) {
  const auto why = [](const std::string& rest) {
    return WhyViewIsLeftOut("CREATE VIEW v" + rest, Destination::kReplica);
  };
  EXPECT_EQ(why("(a) AS WITH c(x) AS (SELECT 1) SELECT CAST(sum(x) AS decimal(9)) FROM c WHERE x LIKE 'a' "
                "AND EXISTS (VALUES (1))"),
            "");
  EXPECT_EQ(why(" AS SELECT date(x) AS day FROM t"), "");
  EXPECT_NE(why(" AS SELECT json_extract(x, '$.a') FROM t"), "");
}

TEST(Portable, UnknownSyntaxLeavesTheColumnsAndTheKey) {
  const PortableTable table = MakePortable(
      "t",
      "CREATE TABLE t(id INTEGER PRIMARY KEY AUTOINCREMENT, a text DEFAULT 'x' MASKED, v AS (1)) COMPRESSED",
      Destination::kReplay);
  Connection db = OpenScratchDatabase();
  db.Execute(table.sql + "; INSERT INTO t DEFAULT VALUES");
  EXPECT_EQ(db.QueryText("SELECT id || a || seq FROM t, sqlite_sequence"), "1x1");
  EXPECT_EQ(table.left_out.size(), 1U);
  EXPECT_EQ(table.unlike, std::set<std::string>{"v"});
}

}  // namespace
}  // namespace redoubt
