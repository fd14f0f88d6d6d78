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

}  // namespace

}  // namespace redoubt
