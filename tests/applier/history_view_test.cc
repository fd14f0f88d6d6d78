#include <gtest/gtest.h>

#include "applier/history/history_view.h"
#include "support/memory_disk.h"
#include "support/model_database.h"

namespace redoubt {
namespace {

std::string BytesOf(PageView& view) {
  std::string bytes;
  for (PageNumber page = 1; page <= view.page_count(); ++page) bytes += *view.Read(page);
  return bytes;
}

// A log with two snapshots that were taken under writes, and commits before, between and after. The parameter
// is the seed.
class HistoryViews : public testing::TestWithParam<unsigned> {
 protected:
  HistoryViews() {
    for (int part = 0; part < 3; ++part) {
      for (int turn = 0; turn < 30; ++turn) database_.Change(60);
      database_.between_runs = [&] { database_.Change(60); };
      if (part < 2) TakeSnapshot(database_, history_.folder.snapshots(), log_, IgnoreProgress);
    }
    log_.Flush();
  }

  MemoryDisk disk_;
  Log log_{{&disk_, "/data/log"}, FirstLogState(), 32 * kKiB};
  ModelDatabase database_{log_, GetParam()};
  const History history_{
      {&disk_, "/data"}, {&RealFileSystem(), testing::TempDir()}, [&] { return log_.flushed(); }};
};

TEST_P(HistoryViews, ShowEveryStateFromEitherSnapshot) {
  const std::vector<Path> files = history_.folder.snapshots().Files();
  ASSERT_EQ(files.size(), 2U);
  for (const Path& hidden : files) {
    disk_.Rename(hidden, "/data/aside");
    for (const auto& [commit, bytes] : database_.states)
      EXPECT_TRUE(BytesOf(*HistoryView::Open(history_, commit)) == bytes) << ToString(commit.lsa);
    disk_.Rename("/data/aside", hidden);
  }
}

TEST_P(HistoryViews, StepAndMoveThroughEveryState) {
  const auto& states = database_.states;
  const auto stepping = HistoryView::Open(history_, states[0].first),
             moving = HistoryView::Open(history_, states[0].first);
  TransactionReader reader(log_.folder(), states[0].first.lsa);
  for (std::size_t i = 1; i < states.size(); ++i) {
    std::string before;
    stepping->Step(reader, *reader.Next(log_.flushed().end.lsa), IgnoreProgress,
                   [&](PageView& earlier, std::span<const PageNumber>) { before = BytesOf(earlier); });
    EXPECT_TRUE(before == states[i - 1].second && BytesOf(*stepping) == states[i].second) << i;
    if (i % 7 != 0) continue;
    moving->MoveTo(history_, states[i].first);
    EXPECT_TRUE(BytesOf(*moving) == states[i].second) << i;
  }
}

TEST_P(HistoryViews, ReachBackToTheOldestLogThatIsKept) {
  const std::vector<Lsa> segments = log_.folder().Segments();
  ASSERT_GT(segments.size(), 3U);
  for (const Lsa start : std::span(segments).first(2)) disk_.Remove(log_.folder().SegmentPath(start));
  const Lsa oldest = history_.OldestCommit()->lsa;
  for (const auto& [commit, bytes] : database_.states) {
    if (commit.lsa < oldest) {
      EXPECT_THROW(HistoryView::Open(history_, commit), Error);
    } else {
      EXPECT_TRUE(BytesOf(*HistoryView::Open(history_, commit)) == bytes) << ToString(commit.lsa);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, HistoryViews, testing::Range(1U, 5U));

TEST(PageStore, KeepsWhatDoesNotFitInMemory) {
  PageStore store({&RealFileSystem(), testing::TempDir()}, 512);
  std::map<PageNumber, std::string> model;
  std::mt19937_64 chance(1);
  for (int turn = 0; turn < 20000; ++turn) {
    const PageNumber page = 1 + chance() % 200;
    if (chance() % 3 == 0)
      store.Put(page, std::make_shared<std::string>(model[page] = RandomBytes(chance, 512)));
    const PageImage found = store.Find(page);
    ASSERT_EQ(found != nullptr, model.contains(page));
    ASSERT_TRUE(!found || *found == model[page]);
    if (chance() % 5000 != 0) continue;
    store.Clear();
    model.clear();
  }
}

}  // namespace

}  // namespace redoubt
