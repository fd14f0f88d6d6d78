#include "applier/table/row_writer.h"

#include <gtest/gtest.h>

#include "applier/rows/schema/scratch.h"
#include "applier/rows/schema/table_shape.h"

namespace redoubt {
namespace {

constexpr Value kLeftOut{Value::kOmitted};

RowWriter WriterOfNewTable(Connection& db, const std::string& sql) {
  db.Execute(sql);
  return {db, TableShape({.name = "t", .sql = sql}).layout()};
}

TEST(RowWriter, OmittedValuesAreNeitherComparedNorWritten) {
  Connection db = OpenScratchDatabase();
  RowWriter writer = WriterOfNewTable(db, "CREATE TABLE t(a, b)");
  db.Execute("INSERT INTO t VALUES (1, 'long')");
  const Value one[] = {Value::Integer(1), kLeftOut}, two[] = {Value::Integer(2), kLeftOut},
              replaced[] = {Value::Integer(2), Value::Integer(3)}, none[] = {kLeftOut, kLeftOut};
  writer.Apply({RowAction::kUpdate, 1, one, two});
  EXPECT_EQ(db.QueryText("SELECT a || b FROM t"), "2long");
  EXPECT_THROW(writer.Apply({RowAction::kUpdate, 1, one, two}), Error);
  writer.Apply({RowAction::kUpdate, 1, two, replaced});
  EXPECT_EQ(db.QueryText("SELECT a || b FROM t"), "23");
  writer.Apply({RowAction::kDelete, 1, none, {}});
  EXPECT_EQ(db.QueryText("SELECT count(*) FROM t"), "0");
}

TEST(RowWriter, FindsRowsThroughAKeyOfAnyCollation) {
  for (const std::string columns :
       {"k, v, PRIMARY KEY (k COLLATE nocase)", "k COLLATE nocase, v, PRIMARY KEY (k COLLATE binary)",
        "k COLLATE nocase, v, PRIMARY KEY (k COLLATE rtrim)", "k COLLATE nocase PRIMARY KEY, v"}) {
    Connection db = OpenScratchDatabase();
    RowWriter writer = WriterOfNewTable(db, "CREATE TABLE t(" + columns + ") WITHOUT ROWID");
    db.Execute("INSERT INTO t VALUES ('a', 1), ('b', 1), ('c', 1)");
    const Value before[] = {{Value::kText, 0, "c"}, Value::Integer(1)},
                after[] = {before[0], Value::Integer(2)};
    writer.Apply({RowAction::kUpdate, 0, before, after});
    writer.Apply({RowAction::kDelete, 0, after, {}});
    int statements = 0;
    for (sqlite3_stmt* each = nullptr; (each = sqlite3_next_stmt(db.get(), each)) != nullptr; ++statements)
      EXPECT_EQ(sqlite3_stmt_status(each, SQLITE_STMTSTATUS_FULLSCAN_STEP, 0), 0) << columns;
    EXPECT_EQ(statements, 2);
  }
}

}  // namespace
}  // namespace redoubt
