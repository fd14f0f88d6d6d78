// The built library in real SQLite connections, against a GuardHost that the test works by hand.
#pragma once

#include <gtest/gtest.h>
#include <sqlite3.h>

#include <future>

#include "primary/sync/guard_host.h"
#include "shared/base/error.h"

namespace redoubt {

class GuardTest : public testing::Test {
 protected:
  class Client {
   public:
    Client(const Path& path, bool guarded, const std::string& before_loading = "") {
      EXPECT_EQ(sqlite3_open_v2(path.c_str(), &db_,
                                SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_URI, nullptr),
                SQLITE_OK);
      sqlite3_extended_result_codes(db_, 1);
      sqlite3_busy_timeout(db_, 60'000);
      EXPECT_EQ(Run(before_loading), SQLITE_OK);
      if (guarded) LoadGuard();
    }
    Client(const Client&) = delete;
    Client& operator=(const Client&) = delete;
    ~Client() { sqlite3_close(db_); }

    void LoadGuard() {
      const Path library =
          std::filesystem::read_symlink("/proc/self/exe").parent_path() / "libredoubt_guard.so";
      sqlite3_enable_load_extension(db_, 1);
      EXPECT_EQ(sqlite3_load_extension(db_, library.c_str(), nullptr, nullptr), SQLITE_OK);
    }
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
    sqlite3_file* File() {
      sqlite3_file* file = nullptr;
      sqlite3_file_control(db_, "main", SQLITE_FCNTL_FILE_POINTER, &file);
      return file;
    }

   private:
    sqlite3* db_ = nullptr;
    std::string last_;
  };

  static constexpr std::uint64_t kEpoch = 7;
  static constexpr const char* kInsert = "INSERT INTO t VALUES (1)";

  void SetUp() override { MakeDatabase(true); }
  void MakeDatabase(bool guarded) {
    std::string folder = testing::TempDir() + "guard-XXXXXX";
    path_ = Path(::mkdtemp(folder.data())) / "app.db";
    client_.emplace(path_, guarded, "PRAGMA journal_mode=WAL; CREATE TABLE t(x)");
  }
  void TearDown() override {
    client_.reset();
    std::filesystem::remove_all(path_.parent_path());
  }

  void Serve(Duration timeout = {}, std::uint64_t epoch = kEpoch) {
    host_.reset();
    host_.emplace(path_, epoch, timeout);
    host_->Allow();
  }

  // Starts `sql`, and returns once it waits for an acknowledgement.
  std::future<int> Commit(Client& client, const std::string& sql = kInsert) {
    return UntilTicketIsTaken([&client, sql] { return client.Run(sql); });
  }
  std::future<int> UntilTicketIsTaken(const std::function<int()>& work) {
    const std::uint64_t before = host_->Tickets().number;
    std::future<int> result = std::async(std::launch::async, work);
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

}  // namespace redoubt
