#include <gtest/gtest.h>

#include "shared/fs/sealed_disk.h"
#include "shared/snapshot/snapshot.h"
#include "shared/store/store.h"
#include "support/memory_disk.h"
#include "support/model_database.h"

namespace redoubt {
namespace {

constexpr std::uint64_t kSmallSegment = 32 * kKiB;

std::string LogBytes(const LogFolder& folder, Lsa to) {
  std::string bytes;
  LogReader reader(folder, Lsa::OfPage(1));
  for (PackedRecord record; reader.Next(to, record);) bytes += reader.last_bytes();
  return bytes;
}

// Each workload notes how far the log had come when a flush returned.
using Workload = std::function<void(Store&, Lsa& acknowledged)>;

void WriteAsPrimary(Store& store, Lsa& acknowledged) {
  const auto log = store.OpenLog();
  ModelDatabase database(*log, 1);
  for (int turn = 1; turn <= 60; ++turn) {
    database.Change(20);
    if (turn % 2 == 0) log->Flush();
    acknowledged = log->flushed().end.lsa;
    if (turn % 14 == 0) store.Checkpoint();
    if (turn == 30) TakeSnapshot(database, store.folder().snapshots(), *log, IgnoreProgress);
  }
}

std::unique_ptr<Store> NewStore(FileSystem& disk) {
  auto store = std::make_unique<Store>(disk, "/data", kSmallSegment);
  store->NoteSeed({FirstLogState(), FirstLogState().end});
  return store;
}

// The parameter says whether the log is encrypted.
class PowerCut : public testing::TestWithParam<bool> {
 protected:
  PowerCut() {
    WriteAsPrimary(*NewStore(whole_disk_), end_);
    whole_ = LogBytes(whole_log_, end_);
  }

  void CutAtEveryCall(const Workload& workload) {
    int call = 1;
    for (bool was_cut = true; was_cut; ++call) {
      for (int seed = 0; seed < 3; ++seed) {
        SCOPED_TRACE(testing::Message() << "call " << call << ", seed " << seed);
        MemoryDisk disk;
        SealedDisk fs(disk, ring_, [](const Path& file) { return file.extension() == ".log"; });
        Lsa acknowledged;
        const auto store = NewStore(fs);
        disk.CutPowerAt(call);
        was_cut = !Survives([&] { workload(*store, acknowledged); }, disk);
        std::mt19937_64 chance(call * 3 + seed);
        disk.Reboot(chance);
        // The power may fail during recovery too.
        disk.CutPowerAt(1 + static_cast<int>(chance() % 8));
        Survives([&] { Store(fs, "/data", kSmallSegment).OpenLog(); }, disk);
        disk.Reboot(chance);
        CheckRecovery(fs, acknowledged);
      }
    }
    EXPECT_GT(call, 100);
  }

  const KeyRing ring_ = GetParam() ? KeyRing::Ephemeral() : KeyRing();
  MemoryDisk whole_disk_;
  const LogFolder whole_log_{&whole_disk_, "/data/log"};
  Lsa end_;
  std::string whole_;

 private:
  static bool Survives(const Callback& work, const MemoryDisk& disk) {
    try {
      work();
      return true;
    } catch (const Error& error) {
      EXPECT_TRUE(disk.is_cut()) << error.what();
      return false;
    }
  }

  void CheckRecovery(FileSystem& disk, Lsa acknowledged) {
    Store store(disk, "/data", kSmallSegment);
    const auto log = store.OpenLog();
    const Lsa end = log->flushed().end.lsa;
    ASSERT_GE(end, acknowledged);
    if (end > Lsa::OfPage(1)) {
      ASSERT_TRUE(whole_.starts_with(LogBytes(log->folder(), end)));
    }
    for (const Path& snapshot : store.folder().snapshots().Files()) {
      CheckSnapshot(disk, snapshot, IgnoreProgress);
      EXPECT_LE(SnapshotReader(disk, snapshot).snapshot().end.lsa, end);
    }
    const Lsa next = log->Append(RecordType::kAbort, "");
    log->Flush();
    EXPECT_GE(AnalyzeLog(log->folder())->end.lsa, next);
  }
};

TEST_P(PowerCut, PrimaryKeepsEveryAcknowledgedRecord) { CutAtEveryCall(WriteAsPrimary); }

TEST_P(PowerCut, StandbyKeepsEveryAcknowledgedRecord) {
  CutAtEveryCall([&](Store& store, Lsa& acknowledged) {
    const auto log = store.OpenLog();
    LogReader reader(whole_log_, Lsa::OfPage(1));
    PackedRecord record;
    for (int turn = 1; reader.Next(end_, record); ++turn) {
      log->AppendCopied(record.lsa, reader.last_bytes());
      if (turn % 3 == 0) log->Flush();
      acknowledged = log->flushed().end.lsa;
      if (turn % 30 == 0) store.Checkpoint();
    }
  });
}

INSTANTIATE_TEST_SUITE_P(PlainAndEncrypted, PowerCut, testing::Bool());

TEST(FailedFlush, IsNeverRetriedIntoSuccess) {
  MemoryDisk disk;
  Log log({&disk, "/log"}, FirstLogState(), kSmallSegment);
  log.Append(RecordType::kAbort, "");
  disk.CutPowerAt(2);  // The write succeeds, and the sync fails.
  EXPECT_THROW(log.Flush(), Error);
  disk.CutPowerAt(-1);
  EXPECT_THROW(log.Flush(), Error);
  EXPECT_THROW(log.Append(RecordType::kAbort, ""), Error);
}

}  // namespace

}  // namespace redoubt
