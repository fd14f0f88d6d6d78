// The guard under VFS shims, and with padded commits. CTest gives each test a process of its own, so the
// guard is first loaded where the test says.
#include "primary/guard/wal_layout.h"
#include "primary/guard_fixture.h"
#include "primary/shim_vfs.h"

namespace redoubt {
namespace {

using Habit = ShimVfs::Habit;

enum class Loading { kBeforeTheShim, kBeforeOpening, kAfterOpening, kAfterReading, kTwice };

class GuardUnderShim : public GuardTest {
 protected:
  void SetUp() override { MakeDatabase(false); }
  void TearDown() override {
    GuardTest::TearDown();
    shim_.reset();
  }

  void Connect(Habit habit, Loading loading, const std::string& parameters = "") {
    using enum Loading;
    if (loading == kBeforeTheShim || loading == kTwice) Client(":memory:", true);
    shim_.emplace(habit);
    if (loading == kBeforeOpening) Client(":memory:", true);
    client_.emplace("file:" + path_.native() + "?vfs=shim" + parameters, loading >= kAfterOpening,
                    loading >= kAfterReading ? "SELECT count(*) FROM t" : "");
    Serve();
  }

  // As the daemon counts commits: by their commit frames.
  std::uint64_t CommitFrames() {
    PosixFile wal(path_.native() + "-wal", O_RDONLY);
    std::uint64_t count = 0;
    for (int frame = 1; guard::FrameOffset(frame + 1, kPageSize) <= static_cast<std::int64_t>(wal.Size());
         ++frame)
      count += ReadBytes(wal, guard::FrameOffset(frame, kPageSize) + 4, 4) != std::string(4, '\0') ? 1 : 0;
    return count;
  }

  // Expects `sql` to wait and be counted as guarded, exactly. Returns how many commit frames it wrote.
  std::uint64_t ExpectGuarded(const std::string& sql) {
    EXPECT_EQ(client_->Run("SELECT count(*) FROM t"), SQLITE_OK);
    const GuardHost::Ticket before = host_->Tickets();
    const std::uint64_t frames_before = CommitFrames();
    EXPECT_EQ(CommitAcknowledged(sql), SQLITE_OK);
    const std::uint64_t frames = CommitFrames() - frames_before;
    EXPECT_EQ(host_->Tickets().number, before.number + 1);
    EXPECT_EQ(host_->Tickets().commits_ended, before.commits_ended + frames);
    return frames;
  }

  static constexpr std::uint32_t kPageSize = 4096;
  std::optional<ShimVfs> shim_;
};

class GuardShimTest : public GuardUnderShim,
                      public testing::WithParamInterface<std::tuple<Habit, Loading>> {};

TEST_P(GuardShimTest, WaitsCountsAndRefuses) {
  Connect(std::get<Habit>(GetParam()), std::get<Loading>(GetParam()));
  EXPECT_EQ(client_->Ask("PRAGMA redoubt_guard"), "writable");
  EXPECT_EQ(ExpectGuarded(kInsert), 1);
  auto result = Commit(*client_);
  EXPECT_TRUE(Waits(result));
  host_->Acknowledge(host_->Tickets());
  EXPECT_EQ(result.get(), SQLITE_OK);

  ASSERT_EQ(client_->Run(std::string("BEGIN;") + kInsert), SQLITE_OK);
  host_->Refuse();
  EXPECT_EQ(client_->Run("COMMIT"), SQLITE_READONLY);
  EXPECT_EQ(client_->Run(kInsert), SQLITE_READONLY);
  EXPECT_EQ(client_->Rows(), "2");
}

INSTANTIATE_TEST_SUITE_P(
    , GuardShimTest,
    testing::Combine(testing::Values(Habit::kWraps, Habit::kOverlaysMethods, Habit::kSplitsWrites),
                     testing::Values(Loading::kBeforeTheShim, Loading::kBeforeOpening, Loading::kAfterOpening,
                                     Loading::kAfterReading, Loading::kTwice)));

// Enough commits for the point of the sync to fall on every part of a frame's header.
TEST_F(GuardUnderShim, EachPaddingFrameIsCountedWhereverTheSyncSplitsIt) {
  Connect(Habit::kWraps, Loading::kBeforeTheShim, "&psow=0");
  ASSERT_EQ(client_->Run("PRAGMA synchronous=FULL; PRAGMA wal_autocheckpoint=0"), SQLITE_OK);
  constexpr int kCommits = 300;
  std::uint64_t frames = 0;
  for (int commit = 0; commit < kCommits; ++commit) frames += ExpectGuarded(kInsert);
  EXPECT_GT(frames, kCommits);
  // This one spills frames and overwrites them, so that its commit frame is written twice.
  ExpectGuarded(
      "PRAGMA cache_size=5; BEGIN; UPDATE t SET x = randomblob(900); UPDATE t SET x = randomblob(900); "
      "COMMIT");
}

TEST_F(GuardUnderShim, AShimThatDropsFileControlsCannotWrite) {
  Connect(Habit::kDropsControls, Loading::kBeforeOpening);
  EXPECT_EQ(client_->Ask("PRAGMA redoubt_guard"), "");
  EXPECT_EQ(client_->Run(kInsert), SQLITE_READONLY);
  host_.reset();
  GuardHost::Remove(path_);
  EXPECT_EQ(client_->Run(kInsert), SQLITE_OK);
}

TEST_F(GuardUnderShim, AShimThatHidesTheEndOfACommitWaitsOnceAndThenCannotWrite) {
  Connect(Habit::kDropsCommitControl, Loading::kBeforeOpening);
  auto result = Commit(*client_);
  EXPECT_TRUE(Waits(result));
  host_->Acknowledge(host_->Tickets());
  EXPECT_EQ(result.get(), SQLITE_OK);
  EXPECT_EQ(client_->Ask("PRAGMA redoubt_guard"), "unsupported");
  EXPECT_EQ(client_->Run(kInsert), SQLITE_READONLY);
}

TEST_F(GuardUnderShim, LoadingItInsideATransactionGuardsThatOne) {
  Serve(30ms);
  Client writer(path_, false, "SELECT count(*) FROM t");
  ASSERT_EQ(client_->Run("BEGIN IMMEDIATE"), SQLITE_OK);
  client_->LoadGuard();
  EXPECT_EQ(client_->Run("COMMIT"), SQLITE_IOERR_FSYNC);
  ASSERT_EQ(writer.Run(std::string("BEGIN;") + kInsert), SQLITE_OK);
  writer.LoadGuard();
  EXPECT_EQ(writer.Run("COMMIT"), SQLITE_IOERR_FSYNC);
}

}  // namespace
}  // namespace redoubt
