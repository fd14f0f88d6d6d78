// The built library in real SQLite connections, against a GuardHost that the test works by hand.
#include <gtest/gtest.h>
#include <sqlite3.h>

#include <fstream>
#include <future>
#include <thread>

#include "primary/sync/guard_host.h"
#include "shared/base/error.h"

namespace redoubt {
namespace {

class GuardTest : public testing::Test {
 protected:
  class Client {
   public:
    Client(const Path& path, bool guarded, const std::string& before_loading = "") {
      EXPECT_EQ(sqlite3_open(path.c_str(), &db_), SQLITE_OK);
      sqlite3_extended_result_codes(db_, 1);
      sqlite3_busy_timeout(db_, 60'000);
      EXPECT_EQ(Run(before_loading), SQLITE_OK);
      if (!guarded) return;
      const Path library =
          std::filesystem::read_symlink("/proc/self/exe").parent_path() / "libredoubt_guard.so";
      sqlite3_enable_load_extension(db_, 1);
      EXPECT_EQ(sqlite3_load_extension(db_, library.c_str(), nullptr, nullptr), SQLITE_OK);
    }
    Client(const Client&) = delete;
    Client& operator=(const Client&) = delete;
    ~Client() { sqlite3_close(db_); }

    int Run(const std::string& sql) {
      const auto keep = [](void* last, int, char** values, char**) {
        *static_cast<std::string*>(last) = values[0];
        return 0;
      };
      last_.clear();
      return sqlite3_exec(db_, sql.c_str(), keep, &last_, nullptr);
    }
    std::string Ask(const std::string& sql) {
      EXPECT_EQ(Run(sql), SQLITE_OK) << sql;
      return last_;
    }
    std::string Rows() { return Ask("SELECT count(*) FROM t"); }
    std::future<int> Start(const std::string& sql) {
      return std::async(std::launch::async, [this, sql] { return Run(sql); });
    }
    bool InTransaction() { return sqlite3_get_autocommit(db_) == 0; }

   private:
    sqlite3* db_ = nullptr;
    std::string last_;
  };

  static constexpr const char* kInsert = "INSERT INTO t VALUES (1)";

  void SetUp() override {
    std::string folder = testing::TempDir() + "guard-XXXXXX";
    path_ = Path(::mkdtemp(folder.data())) / "app.db";
    client_.emplace(path_, true, "PRAGMA journal_mode=WAL; CREATE TABLE t(x)");
  }
  void TearDown() override {
    client_.reset();
    std::filesystem::remove_all(path_.parent_path());
  }

  void Serve(Duration timeout = 60s) {
    host_.reset();
    host_.emplace(path_, timeout);
    host_->Allow();
  }

  // Starts `sql`, and returns once it waits for an acknowledgement.
  std::future<int> Commit(Client& client, const std::string& sql = kInsert) {
    const std::uint64_t before = host_->Tickets().number;
    std::future<int> result = client.Start(sql);
    while (host_->Tickets().number == before && result.wait_for(1ms) != std::future_status::ready) {
    }
    return result;
  }
  int CommitAcknowledged(const std::string& sql = kInsert) {
    std::future<int> result = Commit(*client_, sql);
    host_->Acknowledge(host_->Tickets());
    return result.get();
  }
  static bool Waits(std::future<int>& result) { return result.wait_for(50ms) == std::future_status::timeout; }

  Path path_;
  std::optional<Client> client_;
  std::optional<GuardHost> host_;
};

TEST_F(GuardTest, ActsOnlyWhileTheGuardFileExists) {
  EXPECT_EQ(client_->Ask("PRAGMA redoubt_guard"), "off");
  EXPECT_EQ(client_->Run(kInsert), SQLITE_OK);
  host_.emplace(path_, 60s);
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

TEST_F(GuardTest, ALaterRunCannotAcknowledgeAnEarlierOnesCommit) {
  Serve();
  auto result = Commit(*client_);
  Serve();
  host_->Acknowledge(host_->Tickets());
  EXPECT_EQ(result.get(), SQLITE_IOERR_FSYNC);
  EXPECT_EQ(CommitAcknowledged(), SQLITE_OK);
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
  host_.emplace(path_, 60s);
  host_.reset();
  EXPECT_EQ(client_->Ask("PRAGMA wal_checkpoint(TRUNCATE)"), "0");
  client_.emplace(path_, true);
  EXPECT_EQ(client_->Rows(), "0");
}

TEST_F(GuardTest, NoWayOfWritingGetsPastARefusal) {
  host_.emplace(path_, 60s);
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
  EXPECT_THROW(GuardHost(path_, 1s), Error);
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
