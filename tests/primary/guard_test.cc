// What the guard admits, refuses and waits for.
#include <fstream>

#include "primary/guard_fixture.h"

namespace redoubt {
namespace {

TEST_F(GuardTest, ActsOnlyWhileTheGuardFileExists) {
  EXPECT_EQ(client_->Ask("PRAGMA redoubt_guard"), "off");
  EXPECT_EQ(client_->Run(kInsert), SQLITE_OK);
  host_.emplace(path_, kEpoch, 60s);
  EXPECT_EQ(client_->Run(kInsert), SQLITE_READONLY);
  host_->Allow();
  EXPECT_EQ(client_->Ask("PRAGMA redoubt_guard"), "writable");
  host_.reset();
  EXPECT_EQ(client_->Ask("PRAGMA redoubt_guard"), "refusing");
  EXPECT_EQ(client_->Run(kInsert), SQLITE_READONLY);
  GuardHost::Remove(path_);
  EXPECT_EQ(client_->Run(kInsert), SQLITE_OK);
  EXPECT_EQ(client_->Rows(), "2");
}

TEST_F(GuardTest, EachCommitWaitsForItsOwnTicketAndWaitsOverlap) {
  Serve();
  Client second(path_, false);  // Opened after the library was loaded, so guarded too.
  auto first_result = Commit(*client_);
  const GuardHost::Ticket first = host_->Tickets();
  auto second_result = Commit(second);
  EXPECT_TRUE(Waits(first_result));
  host_->Acknowledge(first);
  EXPECT_EQ(first_result.get(), SQLITE_OK);
  EXPECT_TRUE(Waits(second_result));
  host_->Refuse();
  host_->Acknowledge(host_->Tickets());
  host_.reset();
  EXPECT_EQ(second_result.get(), SQLITE_OK);
}

TEST_F(GuardTest, ATimeoutIsAnUnknownOutcomeAndSoIsItsRetry) {
  Serve(30ms);
  const std::string insert = "INSERT OR IGNORE INTO t(rowid) VALUES (7)";
  EXPECT_EQ(client_->Run("BEGIN;" + insert + "; COMMIT"), SQLITE_IOERR_FSYNC);
  EXPECT_FALSE(client_->InTransaction());
  EXPECT_EQ(client_->Rows(), "1");
  EXPECT_EQ(client_->Run(insert), SQLITE_IOERR_FSYNC);
}

TEST_F(GuardTest, ACommitOutlastsTheDaemonAndALaterRunAcknowledgesIt) {
  for (const char* sql : {"BEGIN IMMEDIATE; COMMIT", kInsert, "BEGIN IMMEDIATE; COMMIT"}) {
    Serve();
    auto result = Commit(*client_, sql);
    for (int restart = 0; restart < 2; ++restart) {
      host_.reset();
      EXPECT_TRUE(Waits(result)) << sql;
      Serve();
      EXPECT_TRUE(Waits(result)) << sql;
    }
    host_->Acknowledge(host_->Tickets());
    EXPECT_EQ(result.get(), SQLITE_OK) << sql;
  }
}

TEST_F(GuardTest, ACommitOutlastsAnEpochThatItsOwnPrimaryEnds) {
  Serve();
  auto result = Commit(*client_);
  host_->ContinueIn(kEpoch + 1);
  Serve({}, kEpoch + 1);
  host_->Acknowledge(host_->Tickets());
  EXPECT_EQ(result.get(), SQLITE_OK);
}

TEST_F(GuardTest, AGivenTimeoutEndsTheWaitWithNoDaemon) {
  Serve(200ms);
  auto result = Commit(*client_);
  host_.reset();
  EXPECT_EQ(result.get(), SQLITE_IOERR_FSYNC);
}

TEST_F(GuardTest, WhatWasAcknowledgedSucceedsThoughTheNodeStepsDownAtOnce) {
  Serve();
  auto result = Commit(*client_);
  host_->Acknowledge(host_->Tickets());
  host_.reset();
  GuardHost::Abandon(path_);
  EXPECT_EQ(result.get(), SQLITE_OK);
}

// Something that happens while a commit waits and the daemon is down.
struct Mishap {
  friend void PrintTo(const Mishap& mishap, std::ostream* out) { *out << mishap.name; }

  const char* name;
  void (*happen)(const std::string& database);
  bool ends_the_wait;  // Otherwise that takes the next run.
  std::uint64_t later_epochs = 0;
};

void ReplaceWithCopy(const std::string& path) {
  std::filesystem::copy_file(path, path + ".copy");
  std::filesystem::rename(path + ".copy", path);
}

const Mishap kMishaps[] = {
    {"SteppedDown", [](const std::string& db) { GuardHost::Abandon(db); }, true},
    {"GuardSwitchedOff", [](const std::string& db) { GuardHost::Remove(db); }, true},
    {"GuardFileReplaced", [](const std::string& db) { ReplaceWithCopy(db + "-guard"); }, true},
    {"DatabaseReplaced", ReplaceWithCopy, true},
    {"WalDeleted", [](const std::string& db) { std::filesystem::remove(db + "-wal"); }, true},
    {"IndexDeleted", [](const std::string& db) { std::filesystem::remove(db + "-shm"); }, true},
    {"WalEmptied", [](const std::string& db) { std::filesystem::resize_file(db + "-wal", 0); }, false},
    {"AnotherEpoch", [](const std::string&) {}, false, 1},
};

class GuardMishapTest : public GuardTest, public testing::WithParamInterface<Mishap> {
 protected:
  std::future<int> CommitIntoMishap() {
    Serve();
    auto result = Commit(*client_);
    host_.reset();
    GetParam().happen(path_);
    return result;
  }
  void AcknowledgeInNextRun() {
    Serve({}, kEpoch + GetParam().later_epochs);
    host_->Acknowledge(host_->Tickets());
  }
};

TEST_P(GuardMishapTest, FailsTheCommit) {
  auto result = CommitIntoMishap();
  if (!GetParam().ends_the_wait) AcknowledgeInNextRun();
  EXPECT_EQ(result.get(), SQLITE_IOERR_FSYNC);
}

TEST_P(GuardMishapTest, IsNotHiddenByAQuickRestart) {
  auto result = CommitIntoMishap();
  AcknowledgeInNextRun();
  EXPECT_EQ(result.get(), SQLITE_IOERR_FSYNC);
}

INSTANTIATE_TEST_SUITE_P(, GuardMishapTest, testing::ValuesIn(kMishaps), testing::PrintToStringParamName());

TEST_F(GuardTest, AConnectionToAReplacedFileIsRefused) {
  Serve();
  ReplaceWithCopy(path_);
  EXPECT_EQ(client_->Ask("PRAGMA redoubt_guard"), "stale");
  EXPECT_EQ(client_->Run(kInsert), SQLITE_READONLY);
}

TEST_F(GuardTest, AGuardFileOfAnotherVersionRefusesUntilTheDaemonReplacesIt) {
  Serve();
  const Path file = host_->path();
  std::fstream(file) << "rdguard1";
  client_.emplace(path_, true);
  EXPECT_EQ(client_->Ask("PRAGMA redoubt_guard"), "refusing");
  EXPECT_EQ(client_->Run(kInsert), SQLITE_READONLY);

  // A guard of that version may have it mapped, and must not see it come to life.
  const PosixFile old(file, O_RDONLY);
  Serve();
  EXPECT_NE(IdentifyFile(file), old.Identity());
  EXPECT_EQ(CommitAcknowledged(), SQLITE_OK);
}

TEST_F(GuardTest, ALinkInPlaceOfTheGuardFileIsNotFollowed) {
  const Path target = path_.parent_path() / "other";
  std::ofstream(target) << "private";
  std::filesystem::permissions(target, std::filesystem::perms(0600));
  std::filesystem::create_symlink(target, path_.native() + "-guard");
  EXPECT_THROW(Serve(), Error);
  EXPECT_EQ(std::filesystem::status(target).permissions(), std::filesystem::perms(0600));
}

TEST_F(GuardTest, ARunningTransactionIsRefusedAtItsCommitFrame) {
  const std::function<void()> interruptions[] = {
      [&] { host_->Refuse(); },
      [&] { host_->Allow(BootNow()); },
      [&] { host_.reset(); },
      [&] { Serve(); },
  };
  for (const auto& interrupt : interruptions) {
    Serve();
    // Large enough to spill frames before the commit.
    ASSERT_EQ(client_->Run("PRAGMA cache_size=5; BEGIN; INSERT INTO t VALUES (randomblob(200000))"),
              SQLITE_OK);
    interrupt();
    EXPECT_EQ(client_->Run("COMMIT"), SQLITE_READONLY);
    EXPECT_FALSE(client_->InTransaction());
    EXPECT_EQ(client_->Rows(), "0");
  }
  EXPECT_EQ(CommitAcknowledged(), SQLITE_OK);
  EXPECT_EQ(client_->Ask("PRAGMA integrity_check"), "ok");
}

TEST_F(GuardTest, APauseHoldsNewWritesButLetsARunningOneFinish) {
  Serve();
  ASSERT_EQ(client_->Run(std::string("BEGIN;") + kInsert), SQLITE_OK);
  host_->Pause();
  EXPECT_EQ(CommitAcknowledged("COMMIT"), SQLITE_OK);
  auto result = client_->Start("BEGIN IMMEDIATE");
  EXPECT_TRUE(Waits(result));
  host_->Allow();
  EXPECT_EQ(result.get(), SQLITE_OK);
  ASSERT_EQ(client_->Run("ROLLBACK"), SQLITE_OK);

  Serve(30ms);
  host_->Pause();
  EXPECT_EQ(client_->Run(kInsert), SQLITE_READONLY);
  EXPECT_EQ(client_->Rows(), "1");
}

TEST_F(GuardTest, ReadsRecoveryAndCheckpointsNeedNoDaemon) {
  host_.emplace(path_, kEpoch, 60s);
  host_.reset();
  EXPECT_EQ(client_->Ask("PRAGMA wal_checkpoint(TRUNCATE)"), "0");
  client_.emplace(path_, true);
  EXPECT_EQ(client_->Rows(), "0");

  // As a writer leaves the index if it dies halfway through the header.
  sqlite3_file* const file = client_->File();
  for (const char* sql :
       {"SELECT count(*) FROM t", "PRAGMA wal_checkpoint", "PRAGMA wal_checkpoint(RESTART)"}) {
    void volatile* index = nullptr;
    ASSERT_EQ(file->pMethods->xShmMap(file, 0, 32768, 0, &index), SQLITE_OK);
    static_cast<volatile char*>(index)[0] = 0x7f;
    EXPECT_EQ(client_->Run(sql), SQLITE_OK) << sql;
  }
}

TEST_F(GuardTest, NoWayOfWritingGetsPastARefusal) {
  host_.emplace(path_, kEpoch, 60s);
  const std::string insert = std::string(";") + kInsert;
  for (const std::string& sql :
       {"PRAGMA journal_mode=DELETE" + insert, "PRAGMA locking_mode=EXCLUSIVE" + insert,
        "PRAGMA locking_mode=EXCLUSIVE; PRAGMA journal_mode=OFF" + insert, std::string("VACUUM"),
        std::string("PRAGMA user_version=1")}) {
    client_.emplace(path_, true);
    EXPECT_EQ(client_->Run(sql), SQLITE_READONLY) << sql;
    client_.emplace(path_, true);
    EXPECT_EQ(client_->Rows(), "0") << sql;
    EXPECT_EQ(client_->Ask("PRAGMA journal_mode"), "wal") << sql;
  }
  Client other(":memory:", true, "ATTACH '" + path_.native() + "' AS app");
  EXPECT_EQ(other.Run(kInsert), SQLITE_READONLY);
}

TEST_F(GuardTest, ACommitWhoseOutcomeSqliteWouldNotReportIsRefused) {
  Serve();
  for (const std::string name : {"a", "b"}) {
    const std::string file = path_.parent_path() / name;
    ASSERT_EQ(client_->Run(fmt::format("ATTACH '{}' AS {}; CREATE TABLE {}.u(x)", file, name, name)),
              SQLITE_OK);
  }
  const std::string begin = std::string("BEGIN;") + kInsert + "; INSERT INTO a.u VALUES (1);";
  EXPECT_EQ(client_->Run(begin + "INSERT INTO b.u VALUES (1); COMMIT"), SQLITE_READONLY);
  EXPECT_EQ(client_->Ask("SELECT count(*) FROM a.u"), "0");
  EXPECT_EQ(CommitAcknowledged(begin + "COMMIT"), SQLITE_OK);
}

TEST_F(GuardTest, ADamagedFileRefusesUntilTheDaemonReplacesIt) {
  std::ofstream(path_.native() + "-guard") << "junk";
  EXPECT_EQ(client_->Run(kInsert), SQLITE_READONLY);
  std::filesystem::permissions(path_, std::filesystem::perms(0640));
  Serve();
  EXPECT_EQ(CommitAcknowledged(), SQLITE_OK);
  EXPECT_EQ(std::filesystem::status(host_->path()).permissions(), std::filesystem::perms(0640));
  EXPECT_THROW(GuardHost(path_, kEpoch, 1s), Error);
  EXPECT_EQ(CommitAcknowledged(), SQLITE_OK);
}

TEST_F(GuardTest, CountsOnlyCommitsThatItCannotAccountFor) {
  Serve();
  EXPECT_EQ(host_->CountUnguarded(host_->Tickets(), 9), 0);
  // A commit lands between reading the ticket and capturing.
  const GuardHost::Ticket early = host_->Tickets();
  ASSERT_EQ(CommitAcknowledged(), SQLITE_OK);
  EXPECT_EQ(host_->CountUnguarded(early, 1), 0);
  // A transaction that changes nothing excuses no other.
  ASSERT_EQ(CommitAcknowledged("BEGIN IMMEDIATE; COMMIT"), SQLITE_OK);
  ASSERT_EQ(CommitAcknowledged(), SQLITE_OK);
  EXPECT_EQ(host_->CountUnguarded(host_->Tickets(), 3), 2);
  EXPECT_EQ(host_->CountUnguarded(host_->Tickets(), 1), 1);
}

}  // namespace
}  // namespace redoubt
