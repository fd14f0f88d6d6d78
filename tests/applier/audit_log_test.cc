#include <gtest/gtest.h>

#include "applier/audit/audit_log.h"
#include "support/memory_disk.h"

namespace redoubt {
namespace {

// Writes those of thirty commits that the log lacks.
void WriteAuditCommits(MemoryDisk& disk) {
  AuditLog audit(disk, {"/audit", kKiB}, "app");
  audit.Rollback(nullptr);
  const TableLayout table{.name = "t", .rowid = RowidAccess::kRowid, .columns = {{"x"}}};
  for (std::int64_t number = static_cast<std::int64_t>(audit.cursor().position.lsa.byte) + 1; number <= 30;
       ++number) {
    const Value row[] = {Value::Integer(number)};
    audit.Begin({.position = {1, {static_cast<std::uint64_t>(number)}}});
    audit.Table(table);
    audit.Row({RowAction::kInsert, number, {}, row});
    audit.Commit();
    if (number % 3 == 0) audit.Flush();
  }
}

std::map<std::string, std::string> AuditFiles(MemoryDisk& disk) {
  std::map<std::string, std::string> files;
  for (const std::string& name : disk.List("/audit")) files[name] = disk.Bytes("/audit/" + name);
  return files;
}

TEST(AuditLog, PowerCutNeitherDropsNorRepeatsAStatement) {
  MemoryDisk undisturbed;
  WriteAuditCommits(undisturbed);
  ASSERT_GT(AuditFiles(undisturbed).size(), 3U);
  for (int call = 1; call < 90; ++call) {
    MemoryDisk disk;
    disk.CutPowerAt(call);
    EXPECT_THROW(WriteAuditCommits(disk), Error);
    std::mt19937_64 chance(call);
    disk.Reboot(chance);
    WriteAuditCommits(disk);
    EXPECT_EQ(AuditFiles(disk), AuditFiles(undisturbed)) << "call " << call;
  }
}

TEST(AuditLog, MissingRowsAreReportedAcrossRestartsUntilTheTableIsLoaded) {
  MemoryDisk disk;
  const auto reload = [&](const std::string& table, const std::string& problem) {
    AuditLog audit(disk, {"/audit"}, "app");
    audit.Rollback(nullptr);
    audit.Begin({.position = {1, {audit.cursor().position.lsa.byte + 1}}});
    audit.Schema(
        {.action = SchemaChange::kReload, .name = table, .sql = "DELETE FROM " + table, .problem = problem});
    audit.Commit();
    audit.Flush();
    return audit.Problem();
  };
  EXPECT_NE(reload("t", "a bad page").find("a bad page"), std::string::npos);
  EXPECT_NE(reload("other", "").find("a bad page"), std::string::npos);
  EXPECT_EQ(reload("t", ""), "");
}

TEST(SqlWriter, LongValueIsWrittenInShortPiecesAndAnOmittedOneNotAtAll) {
  std::size_t longest = 0;
  std::string text;
  SqlWriter writer(
      [&](std::string_view piece) {
        longest = std::max(longest, piece.size());
        text += piece;
      },
      0, SqlWriter::Rowids::kAll);
  const std::string bytes(kMiB, '\'');
  const TableLayout table{.name = "t", .rowid = RowidAccess::kRowid, .columns = {{"x"}, {"y"}}};
  const Value row[] = {{Value::kText, 0, bytes}, {Value::kBlob, 0, bytes}},
              omitted[] = {{Value::kOmitted}, {Value::kOmitted}},
              changed[] = {{Value::kOmitted}, Value::Integer(1)};
  writer.Begin({});
  writer.Table(table);
  writer.Row({RowAction::kInsert, 1, {}, row});
  writer.Row({RowAction::kUpdate, 1, omitted, changed});
  EXPECT_GT(text.size(), 4 * kMiB);
  EXPECT_LE(longest, 64 * kKiB);
  EXPECT_TRUE(text.ends_with("UPDATE \"t\" SET \"y\"=1 WHERE rowid=1;\n"));
}

}  // namespace

}  // namespace redoubt
