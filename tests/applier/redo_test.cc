#include <gtest/gtest.h>

#include <filesystem>

#include <unistd.h>
#include "applier/redo/rebuild.h"
#include "applier/redo/undo.h"
#include "shared/store/store.h"
#include "support/model_database.h"

namespace redoubt {
namespace {

class PagesInMemory : public PageTarget {
 public:
  explicit PagesInMemory(std::string first) : bytes(std::move(first)) {}

  std::uint32_t page_size() const override { return ModelDatabase::kPageSize; }
  void Read(PageNumber page, std::span<char> out) override {
    std::fill(out.begin(), out.end(), '\0');
    if (Offset(page) < bytes.size()) bytes.copy(out.data(), out.size(), Offset(page));
  }
  void Stage(std::span<const PageWrite> pages) override {
    for (const PageWrite& write : pages) {
      bytes.resize(std::max(bytes.size(), Offset(write.page + 1)));
      bytes.replace(Offset(write.page), page_size(), write.image);
    }
  }
  void Publish(std::span<const PageWrite> pages, PageNumber page_count) override {
    Stage(pages);
    bytes.resize(Offset(page_count + 1));
  }

  std::string bytes;

 private:
  std::size_t Offset(PageNumber page) const { return std::size_t{page - 1} * page_size(); }
};

// The parameter is both the seed and the number of workers.
class Redo : public testing::TestWithParam<unsigned> {
 protected:
  ~Redo() override { std::filesystem::remove_all(store_.folder().path); }

  Store store_{RealFileSystem(), Path(testing::TempDir()) / ("redoubt-redo-" + std::to_string(::getpid())),
               32 * kKiB};
  const std::shared_ptr<Log> log_ = store_.CreateLog(FirstLogState());
  ModelDatabase database_{*log_, GetParam()};
};

TEST_P(Redo, MakesEveryStateFromASnapshotTakenUnderWrites) {
  for (int turn = 0; turn < 20; ++turn) database_.Change(60);
  database_.between_runs = [&] { database_.Change(60); };
  const Snapshot snapshot = TakeSnapshot(database_, store_.folder().snapshots(), *log_, IgnoreProgress);
  for (int turn = 0; turn < 60; ++turn) database_.Change(60);
  log_->Flush();

  const auto file = store_.fs().Open(store_.NewScratchPath("out"), OpenMode::kCreate);
  for (const auto& [commit, bytes] : database_.states) {
    if (commit.lsa < snapshot.end.lsa) {
      EXPECT_THROW(Rebuild(store_.folder(), commit, *file, {GetParam()}), Error);
    } else {
      Rebuild(store_.folder(), commit, *file, {GetParam()});
      EXPECT_TRUE(ReadBytes(*file, 0, file->Size()) == bytes) << ToString(commit.lsa);
    }
  }
}

TEST_P(Redo, UndoLeadsBackToEveryState) {
  for (int turn = 0; turn < 80; ++turn) database_.Change(60);
  log_->Flush();
  const auto& [last, last_bytes] = database_.states.back();
  for (const auto& [commit, bytes] : database_.states) {
    PagesInMemory pages(last_bytes);
    Undo(log_->folder(), last, commit, pages, GetParam(), IgnoreProgress);
    EXPECT_TRUE(pages.bytes == bytes) << ToString(commit.lsa);
  }
}

INSTANTIATE_TEST_SUITE_P(Workers, Redo, testing::Values(1, 2, 3, 8));

}  // namespace

}  // namespace redoubt
