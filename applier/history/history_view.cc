#include "applier/history/history_view.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "shared/log/backward_reader.h"

namespace redoubt {
namespace {

constexpr std::size_t kViewsBytesMax = 56 * kMiB, kViewBytesMin = kMiB, kPatchOverheadBytes = 96;

std::atomic<std::size_t> open_views = 0;

}  // namespace

class HistoryView::EarlierState final : public PageView {
 public:
  EarlierState(HistoryView& view, PageNumber page_count) : view_(view), page_count_(page_count) {}

  std::uint32_t page_size() const override { return view_.page_size(); }
  PageNumber page_count() const override { return page_count_; }
  PageImage Read(PageNumber page) override {
    if (page > page_count_) return std::make_shared<std::string>(page_size(), '\0');
    PageImage earlier = view_.earlier_pages_.Find(page);
    return earlier ? earlier : view_.Read(page);
  }

 private:
  HistoryView& view_;
  const PageNumber page_count_;
};

std::unique_ptr<HistoryView> HistoryView::Open(const History& history, const Commit& commit) {
  std::shared_ptr<const void> pin = history.pin({});
  const Lsa place = history.PlaceAfter(commit);
  std::optional<Error> first_error;
  for (const Snapshot& snapshot : history.SnapshotsLeadingTo(place)) {
    try {
      pin = history.pin(std::min(place, snapshot.start));
      std::unique_ptr<HistoryView> view(new HistoryView(history, snapshot, commit));
      const ScanMap& map = view->snapshot_.map();
      const auto redo = [&](const LoggedChange& change) {
        if (map.Lacks(change.page, change.commit)) view->Defer(change, Direction::kRedo);
      };
      const auto undo = [&](const LoggedChange& change) {
        if (!map.Lacks(change.page, change.commit)) view->Defer(change, Direction::kUndo);
      };
      const LogFolder log = history.folder.log();
      ForEachChange(log, snapshot.start, commit.lsa, "reading the log", history.progress, redo);
      ForEachChangeBackwards(log, place, snapshot.end.lsa, "reading the log", history.progress, undo);
      view->CheckWhole();
      return view;
    } catch (const Error& error) {
      if (error.fault() != Fault::kDamaged) throw;
      if (!first_error) first_error = error;
    }
  }
  if (first_error) throw Error(*first_error);
  throw Error(Fault::kNotKept, fmt::format("{} has no snapshot that leads to the commit at {}",
                                           history.folder.path.native(), ToString(commit.position())));
}

HistoryView::HistoryView(const History& history, const Snapshot& snapshot, const Commit& commit)
    : commit_(commit),
      snapshot_(*history.folder.fs, snapshot.path, history.progress),
      checksum_(snapshot_.checksum()),
      pages_(history.scratch, commit.page_size),
      earlier_pages_(history.scratch, commit.page_size) {
  if (snapshot_.snapshot().end.page_size != commit.page_size)
    throw Error(Fault::kDamaged,
                fmt::format("the snapshot {} has another page size", snapshot.path.native()));
  ++open_views;
  ShareMemory();
}

HistoryView::~HistoryView() { --open_views; }

void HistoryView::ShareMemory() {
  const std::size_t share = std::max(kViewsBytesMax / open_views, kViewBytesMin);
  pages_.LimitMemory(share / 2);
  earlier_pages_.LimitMemory(share / 8);
  patch_bytes_max_ = share * 3 / 8;
}

void HistoryView::CheckWhole() const {
  if (checksum_ == commit_.checksum) return;
  throw Error(Fault::kDamaged, fmt::format("the snapshot {} and the log do not lead to the commit at {}",
                                           snapshot_.snapshot().path.native(), ToString(commit_.position())));
}

bool HistoryView::HasNewerSnapshot(const History& history, Lsa lsa) const {
  return std::ranges::any_of(history.folder.snapshots().List(), [&](const Snapshot& other) {
    return other.end.lsa > snapshot_.snapshot().end.lsa && other.end.lsa <= lsa;
  });
}

void HistoryView::Defer(const PageChange& change, Direction direction) {
  checksum_ ^= change.checksum_delta;
  Patch& patch = patches_[change.page];
  const std::size_t bytes_before = patch.changes.empty() ? 0 : patch.changes.capacity() + kPatchOverheadBytes;
  patch.changes.push_back(static_cast<char>(direction));
  PutCounted(patch.changes, change.ranges);
  patch.checksum_delta ^= change.checksum_delta;
  patch_bytes_ += patch.changes.capacity() + kPatchOverheadBytes - bytes_before;
  if (patch.changes.size() >= page_size()) Read(change.page);
  if (patch_bytes_ < patch_bytes_max_) return;

  // In the order of the pages, each run of the snapshot is unpacked once.
  std::vector<PageNumber> pages;
  pages.reserve(patches_.size());
  for (const auto& each : patches_) pages.push_back(each.first);
  std::ranges::sort(pages);
  for (const PageNumber page : pages) Read(page);
  ShareMemory();
}

PageImage HistoryView::Read(PageNumber page) {
  PageImage image = pages_.Find(page);
  if (!image) {
    if (stepping_ != nullptr) (*stepping_)("reading a commit", 0, 0);
    pages_.Cache(page, image = std::make_shared<std::string>(snapshot_.Read(page)));
  }
  const auto patch = patches_.extract(page);
  if (!patch) return image;
  patch_bytes_ -= patch.mapped().changes.capacity() + kPatchOverheadBytes;
  std::string patched = *image;
  for (ByteReader changes(patch.mapped().changes); !changes.empty();) {
    const auto direction = static_cast<Direction>(changes.Fixed<std::uint8_t>());
    ApplyPageChange(changes.Counted(), direction, patched);
  }
  return Replace(page, *image, std::move(patched), patch.mapped().checksum_delta);
}

PageImage HistoryView::Replace(PageNumber page, const std::string& before, std::string after,
                               std::uint64_t delta) {
  auto& recent = recent_checksums_[page % recent_checksums_.size()];
  recent = {page, (recent.first == page ? recent.second : PageChecksum(page, before)) ^ delta};
  if (PageChecksum(page, after) != recent.second) {
    throw Error(Fault::kDamaged,
                fmt::format("page {} of the database is not what the log says, by the commit at {}", page,
                            ToString(commit_.position())));
  }
  PageImage image = std::make_shared<std::string>(std::move(after));
  pages_.Put(page, image);
  return image;
}

void HistoryView::MoveTo(const History& history, const Commit& commit) {
  const Lsa from = history.PlaceAfter(std::exchange(commit_, commit));
  ForEachChange(history.folder.log(), from, commit_.lsa, "reading the log", history.progress,
                [&](const PageChange& change) { Defer(change, Direction::kRedo); });
  CheckWhole();
}

void HistoryView::Step(TransactionReader& reader, const Commit& commit, const Progress& progress,
                       const StepVisitor& visit) {
  ShareMemory();
  EarlierState earlier(*this, std::exchange(commit_, commit).page_count);
  const Lsa begin = reader.begin().value_or(commit.lsa);
  const auto apply = [&](const PageChange& change) {
    const PageImage before = Read(change.page);
    if (change.page <= earlier.page_count()) earlier_pages_.Put(change.page, before);
    std::string after = *before;
    ApplyPageChange(change.ranges, Direction::kRedo, after);
    Replace(change.page, *before, std::move(after), change.checksum_delta);
    checksum_ ^= change.checksum_delta;
    changed_.push_back(change.page);
  };
  reader.ForEachChange(apply, [&](Lsa at) {
    progress("reading a commit", BytesBetween(begin, at), BytesBetween(begin, commit.lsa));
  });
  CheckWhole();
  std::ranges::sort(changed_);
  stepping_ = &progress;
  visit(earlier, changed_);
  stepping_ = nullptr;
  earlier_pages_.Clear();
  changed_.clear();
  if (changed_.capacity() > kMiB / 16) changed_.shrink_to_fit();
}

}  // namespace redoubt
