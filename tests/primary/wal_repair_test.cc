#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>

#include "primary/capture/wal_tail.h"

namespace redoubt {
namespace {

TEST(WalRepair, AFenceAfterFramesWithoutChecksumsSurvivesRecovery) {
  const Path folder = Path(testing::TempDir()) / ("redoubt-repair-" + std::to_string(::getpid()));
  std::filesystem::create_directory(folder);
  Connection application(folder / "app.db", SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE);
  application.Execute("PRAGMA journal_mode = WAL; CREATE TABLE t(x)");
  DatabaseFile database(folder / "app.db");
  application.Execute(R"(
      PRAGMA cache_size = 2; BEGIN;
      WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 50) INSERT INTO t SELECT randomblob(3000) FROM n;
      SAVEPOINT part;
      WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 200) INSERT INTO t SELECT randomblob(300) FROM n;
      UPDATE t SET x = randomblob(300) WHERE rowid > 150;
      ROLLBACK TO part; COMMIT)");
  WalPublisher publisher(database, 1s);
  MendAndFence(database, publisher);

  std::filesystem::copy(folder / "app.db", folder / "recovered.db");
  std::filesystem::copy(folder / "app.db-wal", folder / "recovered.db-wal");
  DatabaseFile recovered(folder / "recovered.db");
  EXPECT_TRUE(WalTail(recovered).IsFenced());
  std::filesystem::remove_all(folder);
}

}  // namespace

}  // namespace redoubt
