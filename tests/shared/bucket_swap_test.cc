#include <gmock/gmock.h>

#include <thread>

#include "shared/base/guarded.h"
#include "shared/bucket/swap_probe.h"
#include "support/temporary_folder.h"

namespace redoubt {
namespace {

TEST(FolderSwaps, RacingCountersLoseNoStepThatWasConfirmed) {
  const TemporaryFolder root;
  Guarded<std::vector<int>> confirmed;
  std::vector<std::jthread> writers;
  writers.reserve(4);
  for (int writer = 0; writer < 4; ++writer) {
    writers.emplace_back([&] {
      const auto bucket = OpenFolderBucket(root / "");
      for (int won = 0; won < 15;) {
        const TaggedObject read = bucket->GetLatest("f", "n").value_or(TaggedObject{"0"});
        const int next = std::stoi(read.bytes) + 1;
        if (!bucket->Swap("f", "n", read.tag, std::to_string(next))) continue;
        confirmed.Update([&](std::vector<int>& all) { all.push_back(next); });
        ++won;
      }
    });
  }
  writers.clear();
  const std::set<int> distinct(std::from_range, confirmed.Get());
  EXPECT_EQ(distinct.size(), 60U);
  const auto bucket = OpenFolderBucket(root / "");
  EXPECT_EQ(std::stoi(bucket->GetLatest("f", "n")->bytes), *distinct.rbegin());
  EXPECT_EQ(bucket->List("f").size(), 1U);
}

// A folder, but for one flaw in its conditions.
class FlawedBucket : public Bucket {
 public:
  enum class Flaw { kNone, kIgnoresIfMatch, kIgnoresIfNoneMatch, kRefusesIfMatch, kStaleReads };

  explicit FlawedBucket(Flaw flaw) : flaw_(flaw) {}

  std::vector<std::string> Folders(const std::string& start) override { return real_->Folders(start); }
  std::vector<ListedObject> List(const std::string& folder) override { return real_->List(folder); }
  std::optional<std::string> Get(const std::string& folder, const std::string& name) override {
    return real_->Get(folder, name);
  }
  void Put(const std::string& folder, const std::string& name, std::string_view bytes) override {
    real_->Put(folder, name, bytes);
  }
  void Remove(const std::string& folder, std::span<const std::string> names) override {
    real_->Remove(folder, names);
  }

  std::optional<TaggedObject> GetLatest(const std::string& folder, const std::string& name) override {
    std::optional<TaggedObject> latest = real_->GetLatest(folder, name);
    return flaw_ == Flaw::kStaleReads ? std::exchange(last_read_, latest) : latest;
  }

  std::optional<std::string> Swap(const std::string& folder, const std::string& name, const std::string& tag,
                                  std::string_view bytes) override {
    const std::lock_guard lock(mutex_);
    if (flaw_ == Flaw::kRefusesIfMatch && !tag.empty()) return std::nullopt;
    const bool ignores = flaw_ == (tag.empty() ? Flaw::kIgnoresIfNoneMatch : Flaw::kIgnoresIfMatch);
    return real_->Swap(folder, name,
                       ignores ? real_->GetLatest(folder, name).value_or(TaggedObject()).tag : tag, bytes);
  }

 private:
  const Flaw flaw_;
  const TemporaryFolder root_;
  const std::unique_ptr<Bucket> real_ = OpenFolderBucket(root_ / "");
  std::mutex mutex_;
  std::optional<TaggedObject> last_read_;
};

TEST(SwapProbe, NamesEachFlawAndLeavesNothing) {
  using enum FlawedBucket::Flaw;
  for (const auto& [flaw, words] : {std::pair{kNone, "none"},
                                    {kIgnoresIfMatch, "more than one won"},
                                    {kIgnoresIfNoneMatch, "more than one won"},
                                    {kRefusesIfMatch, "accepts no conditional write"},
                                    {kStaleReads, "did not show the last write"}}) {
    FlawedBucket bucket(flaw);
    EXPECT_THAT(FindFlawInSwaps(bucket, "f").value_or("none"), testing::HasSubstr(words));
    EXPECT_TRUE(bucket.List("f").empty());
  }
}

}  // namespace
}  // namespace redoubt
