// With SQLITE_ENABLE_SETLK_TIMEOUT, SQLite takes the write lock before its read mark. These tests make its
// calls by hand, so that they run on any build.
#include "primary/guard_fixture.h"

namespace redoubt {
namespace {

// The parameter says whether the lock follows a look at the index's header, as recovery's does.
class GuardLockOrderTest : public GuardTest, public testing::WithParamInterface<bool> {
 protected:
  static constexpr int kWriteLock = 0, kReadMark = 4;

  static int Call(sqlite3_file* file, int slot, int action) {
    return file->pMethods->xShmLock(file, slot, 1,
                                    action | (slot == kWriteLock ? SQLITE_SHM_EXCLUSIVE : SQLITE_SHM_SHARED));
  }

  int RunEmptyTransaction() {
    sqlite3_file* const file = client_->File();
    if (GetParam()) file->pMethods->xShmBarrier(file);
    if (const int result = Call(file, kWriteLock, SQLITE_SHM_LOCK)) return result;
    file->pMethods->xShmBarrier(file);
    int result = Call(file, kReadMark, SQLITE_SHM_LOCK);
    Call(file, kWriteLock, SQLITE_SHM_UNLOCK);
    if (result != SQLITE_OK) return result;
    result = file->pMethods->xFileControl(file, SQLITE_FCNTL_COMMIT_PHASETWO, nullptr);
    Call(file, kReadMark, SQLITE_SHM_UNLOCK);
    return result == SQLITE_NOTFOUND ? SQLITE_OK : result;
  }

  std::future<int> Start() {
    return UntilTicketIsTaken([this] { return RunEmptyTransaction(); });
  }
};

TEST_P(GuardLockOrderTest, ATransactionThatChangesNothingWaits) {
  EXPECT_EQ(RunEmptyTransaction(), SQLITE_OK);
  Serve();
  auto result = Start();
  EXPECT_TRUE(Waits(result));
  host_->Acknowledge(host_->Tickets());
  EXPECT_EQ(result.get(), SQLITE_OK);
}

TEST_P(GuardLockOrderTest, ItIsRefusedUnlessWritesAreAllowed) {
  Serve(30ms);
  EXPECT_EQ(RunEmptyTransaction(), SQLITE_IOERR_FSYNC);
  host_->Pause();
  EXPECT_EQ(RunEmptyTransaction(), SQLITE_READONLY);
  host_->Refuse();
  EXPECT_EQ(RunEmptyTransaction(), SQLITE_READONLY);
  host_.reset();
  EXPECT_EQ(RunEmptyTransaction(), SQLITE_READONLY);
}

INSTANTIATE_TEST_SUITE_P(, GuardLockOrderTest, testing::Bool());

using GuardEarlyLockTest = GuardLockOrderTest;

TEST_P(GuardEarlyLockTest, APauseIsWaitedOutWithTheWriteLockFree) {
  Client daemon(path_, false, "SELECT count(*) FROM t");
  Serve(60s);
  host_->Pause();
  auto result = std::async(std::launch::async, [this] { return RunEmptyTransaction(); });
  EXPECT_TRUE(Waits(result));
  EXPECT_EQ(daemon.Ask("PRAGMA wal_checkpoint(TRUNCATE)"), "0");
  host_->Allow();
  while (Waits(result)) host_->Acknowledge(host_->Tickets());
  EXPECT_EQ(result.get(), SQLITE_OK);
}

INSTANTIATE_TEST_SUITE_P(, GuardEarlyLockTest, testing::Values(false));

}  // namespace
}  // namespace redoubt
