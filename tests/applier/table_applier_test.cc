#include "applier/table/table_applier.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "applier/rows/schema/table_shape.h"
#include "applier/rows/text.h"
#include "shared/base/callback.h"
#include "support/temporary_folder.h"

namespace redoubt {
namespace {

using enum RowAction;
using testing::HasSubstr;

class TableApplierTest : public testing::Test {
 protected:
  TableApplierTest() {
    applier_.emplace(path_);
    applier_->cursor().database_id = 1;
  }

  static SchemaChange Making(const std::string& table, const std::string& columns) {
    return {.action = SchemaChange::kCreate,
            .name = table,
            .sql = "CREATE TABLE " + table + columns,
            .subject = table};
  }

  void Commit(const std::vector<SchemaChange>& changes, const std::function<void()>& rows = [] {}) {
    applier_->Begin({.position = {1, {applier_->cursor().position.lsa.byte + 1}}});
    for (const SchemaChange& change : changes) applier_->Schema(change);
    rows();
    applier_->Commit();
    applier_->Flush();
  }

  void Restart(const std::string& meanwhile = "") {
    applier_.reset();
    Connection(path_, SQLITE_OPEN_READWRITE).Execute(meanwhile);
    applier_.emplace(path_);
  }

  // A change to the row `id` of t(id INTEGER PRIMARY KEY, n).
  struct Edit {
    RowAction action;
    std::int64_t id, from, to;
  };

  static SchemaChange MakingT() { return Making("t", "(id INTEGER PRIMARY KEY, n UNIQUE)"); }

  Callback Editing(std::vector<Edit> edits) {
    return [this, edits = std::move(edits)] {
      const TableShape shape({.name = "t", .sql = MakingT().sql});
      applier_->Table(shape.layout());
      for (const Edit& edit : edits) {
        const Value old_row[] = {Value::Integer(edit.id), Value::Integer(edit.from)},
                    new_row[] = {Value::Integer(edit.id), Value::Integer(edit.to)};
        applier_->Row({edit.action,
                       edit.id,
                       {old_row, HasOldRow(edit.action) ? 2U : 0U},
                       {new_row, HasNewRow(edit.action) ? 2U : 0U}});
      }
    };
  }

  // Rolls back, as its owner does, and gives the message.
  std::string RefusalOf(const Callback& work) {
    try {
      work();
    } catch (const Error& error) {
      EXPECT_EQ(error.fault(), Fault::kRefused);
      applier_->Rollback(&error);
      return error.what();
    }
    return "";
  }

  Connection User() const { return {path_, SQLITE_OPEN_READWRITE}; }
  std::string Rows() const {
    return User().QueryText("SELECT group_concat(id || '=' || n) FROM (SELECT * FROM t ORDER BY +id)");
  }
  std::string Objects() const {
    return User().QueryText(
        "SELECT group_concat(name) FROM (SELECT name FROM sqlite_schema WHERE sql NOT NULL AND name NOT GLOB "
        "'_*' ORDER BY name)");
  }

  const TemporaryFolder folder_;
  const Path path_ = folder_ / "replica.db";
  std::optional<TableApplier> applier_;
};

TEST_F(TableApplierTest, RowsCountsAndThePositionSurviveARestart) {
  Commit({MakingT()}, Editing({{kInsert, 1, 0, 10}, {kInsert, 2, 0, 20}, {kInsert, 3, 0, 30}}));
  Commit({}, Editing({{kDelete, 3, 30}, {kUpdate, 1, 10, 11}}));
  Commit({}, Editing({{kVacate, 1, 11}, {kVacate, 2, 20}, {kRefill, 1, 11, 20}, {kRefill, 2, 20, 11}}));
  Commit({});
  Restart();
  EXPECT_EQ(Rows(), "1=20,2=11");
  EXPECT_EQ(applier_->cursor().position.lsa, Lsa{4});
  const ApplyInfo info = applier_->info();
  EXPECT_EQ(std::tuple(info.inserts, info.updates, info.deletes, info.schema_changes, info.commits),
            std::tuple(3, 3, 1, 1, 3));
  EXPECT_THAT(info.tables, testing::ElementsAre("t"));
}

TEST_F(TableApplierTest, WhatIsNotFlushedIsNeitherSeenNorKept) {
  Commit({MakingT()}, Editing({{kInsert, 1, 0, 10}}));
  applier_->Begin({.position = {1, {2}}});
  Editing({{kInsert, 2, 0, 20}})();
  applier_->Commit();
  EXPECT_EQ(Rows(), "1=10");
  Restart();
  EXPECT_EQ(Rows(), "1=10");
  EXPECT_EQ(applier_->cursor().position.lsa, Lsa{1});
}

TEST_F(TableApplierTest, ARowThatDiffersStopsItsWholeCommitAndCountsOnce) {
  const struct {
    Edit edit;
    const char* message;
  } cases[] = {{{kUpdate, 1, 99, 11}, "id=1 is missing, or is not as the source had it"},
               {{kDelete, 7, 70}, "id=7 is missing"},
               {{kInsert, 1, 0, 12}, "id=1 cannot be written"},
               {{kInsert, 8, 0, 10}, "drop any UNIQUE index of your own"}};
  Commit({MakingT()}, Editing({{kInsert, 1, 0, 10}}));
  for (const auto& c : cases) {
    for (int attempt = 0; attempt < 2; ++attempt)
      EXPECT_THAT(RefusalOf([&] { Commit({}, Editing({{kInsert, 2, 0, 20}, c.edit})); }),
                  HasSubstr(c.message));
    EXPECT_EQ(Rows(), "1=10");
    EXPECT_EQ(applier_->cursor().position.lsa, Lsa{1});
  }
  EXPECT_EQ(applier_->info().failures, std::ssize(cases));
  Commit({}, Editing({{kInsert, 2, 0, 20}}));
  EXPECT_EQ(Rows(), "1=10,2=20");
}

TEST_F(TableApplierTest, TheUsersTriggersNeverRun) {
  Commit({MakingT()});
  User().Execute("CREATE TRIGGER own AFTER INSERT ON t BEGIN UPDATE t SET n = 0; END");
  Commit({}, Editing({{kInsert, 1, 0, 10}}));
  EXPECT_EQ(Rows(), "1=10");
}

TEST_F(TableApplierTest, TheUsersTableIsNeverDroppedForTheSources) {
  Commit({MakingT()});
  User().Execute("CREATE TABLE own(a); INSERT INTO own VALUES ('mine')");
  const SchemaChange drop{
      .action = SchemaChange::kDrop, .name = "own", .sql = "DROP TABLE own", .former_subject = "own"};
  EXPECT_THAT(RefusalOf([&] { Commit({drop, Making("own", "(b)")}); }),
              HasSubstr("rename or drop what was added here"));
  EXPECT_EQ(User().QueryText("SELECT a FROM own"), "mine");
}

TEST_F(TableApplierTest, AFullCopyReplacesTheSourcesTablesAndKeepsWhatIsTheUsers) {
  Commit({MakingT(), Making("gone", "(a)")}, Editing({{kInsert, 1, 0, 10}}));
  User().Execute("CREATE TABLE own(a); CREATE INDEX own_index ON t(n, id)");
  applier_->Begin({.position = {1, {9}}, .kind = CommitMark::kCopy, .replaces_all = true});
  applier_->Schema(MakingT());
  Editing({{kInsert, 2, 0, 20}})();
  applier_->Commit();
  applier_->Flush();
  EXPECT_EQ(Rows(), "2=20");
  EXPECT_EQ(Objects(), "own,own_index,t");
  EXPECT_EQ(applier_->info().inserts, 1);
}

TEST_F(TableApplierTest, AFileThatIsNotItsOwnIsRefused) {
  const Path other = folder_ / "other.db";
  Connection(other, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE).Execute("CREATE TABLE t(a)");
  EXPECT_THAT([&] { TableApplier{other}; }, testing::ThrowsMessage<Error>(HasSubstr("already holds data")));
  Commit({MakingT()});
  EXPECT_THAT([&] { TableApplier{path_}; },
              testing::ThrowsMessage<Error>(HasSubstr("another redoubt process")));
}

TEST_F(TableApplierTest, NothingIsAppliedToAFileThatWasDeleted) {
  Commit({MakingT()});
  std::filesystem::remove(path_);
  EXPECT_THAT(applier_->Problem(), HasSubstr("deleted or replaced"));
  EXPECT_THROW(Commit({}, Editing({{kInsert, 1, 0, 10}})), Error);
}

TEST_F(TableApplierTest, TablesOfTheFirstVersionAreListedUntilTheyAreCopied) {
  const SchemaChange computed = Making("computed", "(a, s AS (strftime('%F', a)) STORED)");
  Commit({computed,
          Making("fine", "(a)"),
          Making("indexed", "(a)"),
          Making("stripped", "(a)"),
          {.action = SchemaChange::kCreate,
           .object = SchemaChange::kIndex,
           .name = "i",
           .sql = "CREATE INDEX i ON indexed(a)",
           .tables = {"indexed"}}});
  Restart("ALTER TABLE _redoubt_apply_info DROP COLUMN definitions; DROP TABLE computed;" + computed.sql +
          "; DROP INDEX i; CREATE INDEX i ON indexed(date(a)); CREATE INDEX own ON fine(date(a));"
          "DROP TABLE stripped; CREATE TABLE \"stripped\" (\"a\" BLOB)");
  EXPECT_THAT(applier_->TablesToReload(), testing::ElementsAre("computed", "indexed", "stripped"));

  const TableShape shape({.name = "computed", .sql = computed.sql});
  const auto insert = [&] {
    const Value row[] = {Value::Integer(1), Value::Integer(7)};
    applier_->Table(shape.layout());
    applier_->Row({RowAction::kInsert, 1, {}, row});
  };
  Commit({}, insert);
  Commit({{.action = SchemaChange::kDrop,
           .name = "computed",
           .sql = "DROP TABLE computed",
           .former_subject = "computed"},
          computed},
         insert);
  Restart();
  EXPECT_THAT(applier_->TablesToReload(), testing::ElementsAre("indexed", "stripped"));
  EXPECT_THAT(applier_->info().left_out, testing::ElementsAre(testing::StartsWith("computed.s: ")));
  EXPECT_EQ(Connection(path_, SQLITE_OPEN_READONLY).QueryText("SELECT s FROM computed"), "7");
}

TEST_F(TableApplierTest, MissingRowsAreReportedUntilTheTableIsLoaded) {
  SchemaChange reload{
      .action = SchemaChange::kReload, .name = "t", .sql = "DELETE FROM t", .problem = "a bad page"};
  Commit({Making("t", "(a)"), reload});
  Restart();
  EXPECT_THAT(applier_->Problem(), HasSubstr("a bad page"));
  reload.problem.clear();
  Commit({reload});
  EXPECT_EQ(applier_->Problem(), "");
}

}  // namespace
}  // namespace redoubt
