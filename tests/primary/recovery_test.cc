// A primary's start, on a real database that the application has used while no daemon ran.
#include <gmock/gmock.h>

#include <fstream>

#include "primary/recovery/epoch.h"
#include "primary/recovery/log_recovery.h"
#include "primary/role/primary_role.h"
#include "support/temporary_folder.h"

namespace redoubt {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

class Recovery : public testing::Test {
 protected:
  Recovery() {
    Write("PRAGMA journal_mode = WAL; CREATE TABLE t(x)");
    store_.FoundDatabase(*IdentifyFile(options_.path));
  }

  void Write(const std::string& sql) const {
    Connection(options_.path, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE).Execute(sql);
  }

  // Starts as the supervisor does, and stops cleanly. Returns the log's last commit, unless it is no primary.
  std::optional<Commit> Recover() {
    store_.CloseLog();
    PrimaryFile file(work_, refusal_, {});
    if (!RecoverOwnLog(work_, neighbours_, file)) return std::nullopt;
    const auto fail = [](const Error& error) { ADD_FAILURE() << error.what(); };
    PrimaryRole role({{work_, neighbours_, suspicions_, [](const auto&, const auto&, const auto&) {}, fail}},
                     {}, std::move(file));
    role.Finish();
    return store_.Summarize().log.commit;
  }

  const TemporaryFolder folder_;
  const StorageOptions options_{"app", folder_ / "app.db", folder_ / "data"};
  const NodeContext node_{"a", "a:1"};
  SparingDisk disk_{options_.data_dir, WalPath(options_.path)};
  Store store_{disk_, options_.data_dir, kMiB};
  Journal journal_{"app"};
  const Workspace work_{options_, store_, disk_, journal_, std::make_shared<Cancellation>()};
  Neighbours neighbours_{node_, "app", "", store_, {}};
  Suspicions suspicions_{24h};
  FileRefusal refusal_;
};

TEST_F(Recovery, TheFirstStartTakesASnapshotAndTheNextLogsNothing) {
  const Commit first = *Recover();
  EXPECT_EQ(first.kind, CommitKind::kRebased);
  EXPECT_EQ(store_.folder().SnapshotsFor(first.lsa).size(), 1U);
  EXPECT_EQ(Recover()->lsa, first.lsa);
}

TEST_F(Recovery, WhatWasCheckpointedMeanwhileBecomesOneCommit) {
  const Commit first = *Recover();
  Write("INSERT INTO t VALUES (1); INSERT INTO t VALUES (2); PRAGMA wal_checkpoint(TRUNCATE)");
  const Commit merged = *Recover();
  EXPECT_EQ(merged.kind, CommitKind::kMerged);
  EXPECT_NE(merged.checksum, first.checksum);
  EXPECT_EQ(Recover()->lsa, merged.lsa);
}

TEST_F(Recovery, AnEmptiedFileIsRefusedAndNothingIsLogged) {
  const Commit first = *Recover();
  std::ofstream(options_.path, std::ios::trunc).close();
  for (int attempt = 0; attempt < 2; ++attempt)
    EXPECT_THAT([&] { Recover(); }, ThrowsMessage<Error>(HasSubstr("is empty")));
  EXPECT_TRUE(refusal_.error && refusal_.stamps && work_.trust().damage());
  EXPECT_EQ(store_.Summarize().log.commit.lsa, first.lsa);
}

TEST_F(Recovery, AStepDownThatWasLoggedIsFinished) {
  const Commit first = *Recover();
  CommitLogger(*store_.log(), "a", "a:1").LogHeartbeat(Beat::kStepDown, "b");
  store_.log()->Flush();
  EXPECT_FALSE(Recover());
  EXPECT_EQ(store_.control().owned_epoch, 0U);
  EXPECT_EQ(store_.control().applied, first.lsa);
}

TEST_F(Recovery, AnEpochThatNeverReachedTheLogLeavesTheOldOneInPlace) {
  Recover();
  const auto crash = [](const auto&) { throw Error(Fault::kFailed, "the power failed"); };
  EXPECT_THROW(OpenEpoch(work_, "a", {.epoch = 2, .membership = Membership()}, crash), Error);
  ASSERT_TRUE(Recover());
  EXPECT_EQ(store_.Summarize().log.lineage->current().number, 1U);
}

}  // namespace
}  // namespace redoubt
