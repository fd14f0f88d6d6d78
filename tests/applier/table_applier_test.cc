#include "applier/table/table_applier.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>

#include "applier/rows/schema/table_shape.h"
#include "applier/rows/text.h"

namespace redoubt {
namespace {

class TableApplierTest : public testing::Test {
 protected:
  TableApplierTest() {
    std::string folder = std::filesystem::temp_directory_path() / "redoubt-XXXXXX";
    REDOUBT_CHECK(::mkdtemp(folder.data()) != nullptr);
    path_ = Path(folder) / "replica.db";
    applier_.emplace(path_);
    applier_->cursor().database_id = 1;
  }
  ~TableApplierTest() override { std::filesystem::remove_all(path_.parent_path()); }

  static SchemaChange Making(const std::string& table, const std::string& columns) {
    return {.action = SchemaChange::kCreate,
            .name = table,
            .sql = "CREATE TABLE " + table + columns,
            .subject = table};
  }

  void Commit(
      const std::vector<SchemaChange>& changes, const std::function<void()>& rows = [] {}) {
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

  Path path_;
  std::optional<TableApplier> applier_;
};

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
  EXPECT_THAT(applier_->Problem(), testing::HasSubstr("a bad page"));
  reload.problem.clear();
  Commit({reload});
  EXPECT_EQ(applier_->Problem(), "");
}

}  // namespace
}  // namespace redoubt
