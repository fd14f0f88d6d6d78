#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>

#include "primary/capture/backfill.h"

namespace redoubt {
namespace {

TEST(Backfill, OldImagesSurviveACommitThatOvertakesTheRound) {
  const Path folder = Path(testing::TempDir()) / ("redoubt-backfill-" + std::to_string(::getpid()));
  std::filesystem::create_directory(folder);
  Connection application(folder / "app.db", SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE);
  application.Execute("CREATE TABLE t(x); INSERT INTO t VALUES ('first')");
  DatabaseFile database(folder / "app.db");
  WalTail tail(database);

  std::string old_image;
  const auto capture = [&] {
    tail.Advance(database.ReadHeader(),
                 [&](Transition& transition) { old_image = *transition.before.Read(2); });
  };
  // The log is flushed after the round's capture, and before its checkpoint.
  const auto flush_log = [&] { application.Execute("UPDATE t SET x = 'third'"); };
  Backfill backfill(database, {capture, capture, [] {}, flush_log, [] {},
                               [](const Error& error) { ADD_FAILURE() << error.what(); }});
  application.Execute("UPDATE t SET x = 'second'");
  capture();
  backfill.Finish(tail);
  ASSERT_EQ(database.index().backfilled(), tail.position().frame);

  capture();
  EXPECT_NE(old_image.find("second"), std::string::npos);
  std::filesystem::remove_all(folder);
}

}  // namespace

}  // namespace redoubt
