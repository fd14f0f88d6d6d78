#pragma once

#include "applier/history/history.h"
#include "shared/log/page_change.h"
#include "shared/log/transaction_reader.h"
#include "shared/snapshot/snapshot_pages.h"

namespace redoubt {

// The database as of any kept commit: a snapshot read at random, under the log's changes between the two.
// A change is applied only when its page is read, so opening a view costs a pass over that log and no more.
// All of a process's views share one allowance of memory, and keep the rest in scratch files.
//
// It throws Fault::kDamaged for a page that does not come out with its logged checksum. For one thread at a
// time; after a throw it is spent.
class HistoryView final : public PageView {
 public:
  // Takes the nearest snapshot that is sound as far as it can tell. Throws Fault::kNotKept if there is none.
  static std::unique_ptr<HistoryView> Open(const History& history, const Commit& commit);
  ~HistoryView() override;

  std::uint32_t page_size() const override { return commit_.page_size; }
  PageNumber page_count() const override { return commit_.page_count; }
  PageImage Read(PageNumber page) override;

  const Commit& commit() const { return commit_; }
  // Whether a new view of `lsa` would start from a later snapshot, and so need less of the log.
  bool HasNewerSnapshot(const History& history, Lsa lsa) const;

  // Moves on to a later commit, with no rebase between.
  void MoveTo(const History& history, const Commit& commit);
  // Moves on by the commit that `reader` has in hand. `changed` is ascending.
  using StepVisitor = std::function<void(PageView& before, std::span<const PageNumber> changed)>;
  void Step(TransactionReader& reader, const Commit& commit, const Progress& progress,
            const StepVisitor& visit);

 private:
  class EarlierState;
  // Changes to one page that have yet to be applied: for each a direction, and counted ranges.
  struct Patch {
    std::string changes;
    std::uint64_t checksum_delta = 0;
  };

  HistoryView(const History& history, const Snapshot& snapshot, const Commit& commit);
  void Defer(const PageChange& change, Direction direction);
  PageImage Replace(PageNumber page, const std::string& before, std::string after, std::uint64_t delta);
  void ShareMemory();
  void CheckWhole() const;

  Commit commit_;
  SnapshotPages snapshot_;
  std::uint64_t checksum_;
  std::unordered_map<PageNumber, Patch> patches_;
  std::size_t patch_bytes_ = 0, patch_bytes_max_ = 0;
  PageStore pages_, earlier_pages_;
  std::array<std::pair<PageNumber, std::uint64_t>, 256> recent_checksums_{};  // Of pages that were replaced.
  std::vector<PageNumber> changed_;
  const Progress* stepping_ = nullptr;  // During a step, whose visitor may read for long.
};

}  // namespace redoubt
