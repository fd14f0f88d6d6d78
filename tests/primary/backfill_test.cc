#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <thread>

#include "primary/capture/backfill.h"

namespace redoubt {
namespace {

class BackfillTest : public testing::Test {
 protected:
  void SetUp() override { std::filesystem::create_directory(folder_); }
  void TearDown() override { std::filesystem::remove_all(folder_); }
  Path path() const { return folder_ / "app.db"; }
  static void Fail(const Error& error) { ADD_FAILURE() << error.what(); }

 private:
  const Path folder_ = Path(testing::TempDir()) / ("redoubt-backfill-" + std::to_string(::getpid()));
};

TEST_F(BackfillTest, OldImagesSurviveACommitThatOvertakesTheRound) {
  Connection application(path(), SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE);
  application.Execute("CREATE TABLE t(x); INSERT INTO t VALUES ('first')");
  DatabaseFile database(path());
  WalTail tail(database);

  std::string old_image;
  const auto capture = [&] {
    tail.Advance(database.ReadHeader(),
                 [&](Transition& transition) { old_image = *transition.before.Read(2); });
  };
  // The log is flushed after the round's capture, and before its checkpoint.
  const auto flush_log = [&] { application.Execute("UPDATE t SET x = 'third'"); };
  Backfill backfill(database, {capture, capture, [] {}, flush_log, Waker(), Fail});
  application.Execute("UPDATE t SET x = 'second'");
  capture();
  backfill.Finish(tail);
  ASSERT_EQ(database.index().backfilled(), tail.position().frame);

  capture();
  EXPECT_NE(old_image.find("second"), std::string::npos);
}

TEST_F(BackfillTest, AHalfClosedGateOpensWhileServingCommitsIsStuck) {
  Connection application(path(), SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE);
  application.Execute("CREATE TABLE t(x)");
  DatabaseFile database(path());
  WalTail tail(database);

  const auto capture = [&] { tail.Advance(database.ReadHeader(), [](Transition&) {}); };
  int served = 0;
  // Returns only once the gate is open, and throws if SQLite gives up waiting.
  const auto serve = [&] {
    application.Execute("INSERT INTO t VALUES (1)");
    ++served;
  };
  Backfill backfill(database, {capture, capture, serve, [] {}, Waker(), Fail});
  Connection reader(path(), SQLITE_OPEN_READWRITE);
  // A gate may run out of time before it serves anything.
  for (int tries = 0; served == 0 && tries < 4; ++tries) {
    application.Execute("INSERT INTO t VALUES (zeroblob(11000000))");
    reader.Execute("BEGIN; SELECT count(*) FROM t");  // Keeps the gate from closing fully.
    application.Execute("INSERT INTO t VALUES (0)");
    for (const Instant end = Now() + 5s; served == 0 && Now() < end; std::this_thread::sleep_for(1ms)) {
      capture();
      backfill.Tend(tail);
    }
    reader.Execute("COMMIT");
  }
  EXPECT_GT(served, 0);
}

}  // namespace

}  // namespace redoubt
