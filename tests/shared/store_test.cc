// The transitions of the control file, and what a restart makes of each.
#include "shared/store/store.h"

#include <gtest/gtest.h>

#include "shared/store/sparing_disk.h"
#include "support/memory_disk.h"
#include "support/model_database.h"
#include "support/temporary_folder.h"

namespace redoubt {
namespace {

class Transitions : public testing::Test {
 protected:
  void Restart() {
    store_.reset();
    store_.emplace(disk_, "/data", kMiB);
  }
  void BecomeStandby() {
    store_->NoteSeed({FirstLogState(), FirstLogState().end});
    ModelDatabase(*store_->OpenLog(), 1).Change(4);
    store_->log()->Flush();
    store_->FinishInstall({}, {});
  }

  MemoryDisk disk_;
  std::optional<Store> store_{std::in_place, disk_, "/data", kMiB};
};

TEST_F(Transitions, APrimaryIsNeitherSeededNorRewound) {
  store_->FoundDatabase({1, 2});
  const Control before = store_->control();
  EXPECT_THROW(store_->FoundDatabase({3, 4}), Error);
  EXPECT_THROW(store_->NoteSeed({FirstLogState()}), Error);
  EXPECT_THROW(store_->BeginInstall({1}), Error);
  EXPECT_THROW(store_->BeginRewind({1}, {1}), Error);
  EXPECT_THROW(store_->NoteUpstream("b:1", true), Error);
  Restart();
  EXPECT_EQ(store_->control(), before);
}

TEST_F(Transitions, AnEmptyNodeClaimsNothing) {
  EXPECT_THROW(store_->OwnFirstEpoch(), Error);
  EXPECT_THROW(store_->OwnNextEpoch({}), Error);
  EXPECT_THROW(store_->GiveUpEpoch({}), Error);
  EXPECT_THROW(store_->KeepPledge({1, 2}), Error);
}

TEST_F(Transitions, AnEpochIsOwnedOnlyOnceTheLogHasIt) {
  BecomeStandby();
  store_->KeepPledge({7, 2});
  store_->OwnNextEpoch({"b"});
  Restart();
  EXPECT_FALSE(store_->Summarize().is_primary);
  EXPECT_EQ(store_->Summarize().pledge, (Pledge{7, 2}));
  EXPECT_TRUE(store_->control().holds.contains("b"));
}

TEST_F(Transitions, NoEpochIsTakenHalfwayThroughARewind) {
  BecomeStandby();
  const LogState at_fork = store_->log()->flushed();
  EXPECT_THROW(store_->FinishRewind(at_fork), Error);
  store_->BeginRewind(at_fork.end.lsa, at_fork.commit.lsa);
  EXPECT_THROW(store_->OwnNextEpoch({}), Error);
  store_->FinishRewind(at_fork);
  EXPECT_NE(store_->OwnNextEpoch({}), 0U);
}

TEST_F(Transitions, AStandbyInAnotherFolderIsANewIncarnation) {
  BecomeStandby();
  const std::uint64_t incarnation = store_->control().incarnation;
  store_->SettleAt({1, 1});
  store_->SettleAt({1, 3});
  EXPECT_EQ(store_->control().incarnation, incarnation);
  store_->SettleAt({3, 3});
  EXPECT_NE(store_->control().incarnation, incarnation);
}

TEST(DataDirectory, IsNotMadeAgainOnceItHasGone) {
  const TemporaryFolder folder;
  const Path data_dir = folder / "data";
  SparingDisk disk(data_dir, folder / "app.db-wal");
  const Store store(disk, data_dir, kMiB);
  std::filesystem::rename(data_dir, folder / "away");
  EXPECT_THROW(disk.MakeFolder(data_dir / "snapshots"), Error);
  EXPECT_FALSE(disk.Exists(data_dir));
}

}  // namespace
}  // namespace redoubt
