#include "primary/capture/wal_tail.h"

#include <algorithm>
#include <utility>

#include "shared/base/bytes.h"
#include "shared/base/units.h"
#include "shared/sqlite/fence.h"

namespace redoubt {
namespace {

constexpr std::size_t kImageCacheBytes = 2 * kMiB, kFrameWindowBytes = 256 * kKiB;

std::uint64_t ImageKey(PageNumber page, FrameNumber frame) { return std::uint64_t{page} << 32 | frame; }

}  // namespace

class WalTail::View : public PageView {
 public:
  View(WalTail& tail, PageNumber page_count, const FrameMap* newer)
      : tail_(tail), page_count_(page_count), newer_(newer) {}

  std::uint32_t page_size() const override { return tail_.database_->page_size(); }
  PageNumber page_count() const override { return page_count_; }

  PageImage Read(PageNumber page) override {
    if (page == 0 || page > page_count_) return std::make_shared<std::string>(page_size(), '\0');
    const FrameNumber frame = newer_ != nullptr ? newer_->Get(page) : 0;
    return tail_.Image(page, frame != 0 ? frame : tail_.frames_.Get(page));
  }

 private:
  WalTail& tail_;
  PageNumber page_count_;
  const FrameMap* newer_;
};

WalTail::WalTail(DatabaseFile& database) : database_(&database), repair_(database) {
  do {
    const WalIndexHeader header = database.ReadHeader();
    position_ = {header.salts, header.last_frame, database.PageCount(header)};
  } while (!MapFrames());
}

std::optional<WalTail> WalTail::At(DatabaseFile& database, WalPosition position) {
  WalTail tail(database, position);
  if (!tail.MapFrames()) return std::nullopt;
  return tail;
}

bool WalTail::MapFrames() {
  // A restart changes the salts before it resets this count, so the header vouches for it.
  const FrameNumber backfilled = database_->index().backfilled();
  const WalIndexHeader header = database_->ReadHeader();
  if (header.salts != position_.salts || header.last_frame < position_.frame || backfilled > position_.frame)
    return false;
  // Only a complete backfill puts every page in the file.
  if (backfilled < header.last_frame) database_->index().MapFrames(position_.frame, frames_);
  return true;
}

void WalTail::ForgetFrames() {
  const bool had_frames = !frames_.empty();
  frames_.Clear();
  cache_.clear();
  if (had_frames && checksums_) CheckRecentPages();
}

// A copy that lands on the file during a checkpoint leaves no trace in its time, but it lacks recent changes.
void WalTail::CheckRecentPages() {
  const auto check = [&](PageNumber page) {
    if (page != 0 && page <= position_.page_count) Image(page, 0);
  };
  std::ranges::for_each(earlier_, check);
  std::ranges::for_each(recent_, check);
  check(position_.page_count);
  earlier_ = recent_;
}

void WalTail::CheckAllPages(const Callback& pause) {
  cache_.clear();
  const std::size_t page_size = database_->page_size();
  std::vector<PageNumber> differing;
  std::string images;
  for (PageNumber page = 1; page <= position_.page_count; pause()) {
    ReadPages(page, kFrameWindowBytes, images);
    for (std::size_t at = 0; at < images.size(); at += page_size, ++page) {
      if (PageChecksum(page, std::string_view(images).substr(at, page_size)) != checksums_->at(page))
        differing.push_back(page);
    }
  }
  if (LooksLikeAnotherFile(differing)) database_->NoteOrphanedWal();
  if (!differing.empty()) throw Mismatch(differing);
}

PageChecksums WalTail::ChecksumsOver(PageChecksums of_file) {
  const std::size_t in_file = of_file.size();
  of_file.resize(std::size_t{position_.page_count} + 1);
  std::string image;
  for (PageNumber page = 1; page <= position_.page_count; ++page) {
    if (page < in_file && frames_.Get(page) == 0) continue;
    ReadPages(page, database_->page_size(), image);
    of_file[page] = PageChecksum(page, image);
  }
  return of_file;
}

DamagedFile WalTail::Mismatch(const std::vector<PageNumber>& pages) const {
  return {Fault::kFailed,
          fmt::format("{} differs from its log in {}", database_->path().native(), NamePages(pages))};
}

void WalTail::CheckImage(PageNumber page, FrameNumber frame, std::string_view image) const {
  if (!checksums_) return;
  if (frame > position_.frame) {
    if (PageChecksum(page, image) != pending_checksums_.at(frame - position_.frame - 1))
      throw DamagedFrame(database_->wal(), frame);
  } else if (page <= position_.page_count && PageChecksum(page, image) != checksums_->at(page)) {
    throw Mismatch({page});
  }
}

void WalTail::FollowRestart(const WalIndexHeader& header) {
  // If a writer dies between restarting the index and the file, recovery brings the old frames back.
  const bool revived = header.salts == before_restart_.salts && position_.frame == 0;
  if (position_.frame != 0) before_restart_ = position_;
  position_.salts = header.salts;
  position_.frame = revived ? std::min(before_restart_.frame, header.last_frame) : 0;
  checksum_.reset();
  ForgetFrames();
}

void WalTail::MendAhead(const WalIndexHeader& header) {
  repair_.MendFrames(header, (header.salts == position_.salts ? position_.frame : 0) + 1, header.last_frame);
}

void WalTail::MendBehind(const WalIndexHeader& header) {
  if (header.salts == position_.salts)
    repair_.MendFrames(header, 1, std::min(position_.frame, header.last_frame));
}

std::uint64_t WalTail::Advance(const WalIndexHeader& header, const std::function<void(Transition&)>& visit,
                               std::uint64_t enough_bytes) {
  if (header.salts != position_.salts) FollowRestart(header);
  if (header.last_frame == position_.frame) return 0;
  if (header.last_frame < position_.frame) throw DamagedFrame(database_->wal(), position_.frame);

  const std::size_t frame_bytes = kFrameHeaderBytes + database_->page_size();
  WalChecksum checksum = checksum_ ? *checksum_ : StoredChecksum(database_->wal(), header, position_.frame);
  const FrameNumber start = pass_start_ = position_.frame;
  std::uint64_t commits = 0;
  std::string window;
  std::string_view unread;
  const auto read_window = [&](FrameNumber from) {
    window.resize(std::min<std::size_t>(header.last_frame - from + 1, kFrameWindowBytes / frame_bytes) *
                  frame_bytes);
    if (database_->wal().ReadAt(FrameOffset(from, database_->page_size()), window) != window.size())
      throw DamagedFrame(database_->wal(), from);
    unread = window;
  };
  const auto next_follows = [&] { return FrameFollows(unread.substr(0, frame_bytes), checksum, header); };
  for (FrameNumber frame = position_.frame + 1; frame <= header.last_frame; ++frame) {
    if (unread.empty()) read_window(frame);
    if (!next_follows()) {
      repair_.MendFrames(header, frame, frame);
      read_window(frame);
      if (!next_follows()) throw DamagedFrame(database_->wal(), frame);
    }
    const std::string_view bytes = unread.substr(0, frame_bytes);
    unread.remove_prefix(frame_bytes);
    checksum = LoadWalChecksum(&bytes[kFrameChecksumOffset]);
    const PageNumber page = LoadBig32(bytes.data());
    if (page == 0) throw DamagedFrame(database_->wal(), frame);
    if (pending_.Get(page) == 0) pending_pages_.push_back(page);
    pending_.Set(page, frame);
    auto image = std::make_shared<std::string>(bytes.substr(kFrameHeaderBytes));
    HideFence(page, *image);
    if (page == 1) CheckReplicable(database_->path(), *image);
    pending_checksums_.push_back(PageChecksum(page, *image));
    Remember(page, frame, std::move(image));
    if (const PageNumber page_count = LoadBig32(&bytes[kFrameCommitOffset]); page_count != 0) {
      Commit(frame, page_count, visit);
      checksum_ = checksum;
      ++commits;
      if ((frame - start) * frame_bytes >= enough_bytes) return commits;
    }
  }
  if (position_.frame != header.last_frame) throw DamagedFrame(database_->wal(), header.last_frame);
  return commits;
}

void WalTail::Commit(FrameNumber frame, PageNumber page_count,
                     const std::function<void(Transition&)>& visit) {
  View before(*this, position_.page_count, nullptr), after(*this, page_count, &pending_);
  Transition transition{before, after, pending_pages_, {position_.salts, frame, page_count}};
  std::erase_if(transition.pages,
                [&](PageNumber page) { return page > std::min(page_count, position_.page_count); });
  std::ranges::sort(transition.pages);
  AddResizedPages(transition);
  // The application may have read a page from the disk after it was cached here, and kept a flipped bit.
  for (const PageNumber page : pending_pages_) {
    if (frames_.Get(page) <= pass_start_) cache_.erase(ImageKey(page, frames_.Get(page)));
  }
  visit(transition);
  if (checksums_) AdvanceChecksums(transition);

  for (const PageNumber page : pending_pages_) {
    cache_.erase(ImageKey(page, frames_.Get(page)));
    frames_.Set(page, pending_.Get(page));
  }
  pending_.Clear();
  pending_pages_ = std::vector<PageNumber>();
  pending_checksums_ = std::vector<std::uint64_t>();
  position_ = transition.end;
}

void WalTail::AdvanceChecksums(const Transition& transition) {
  PageChecksums& checksums = *checksums_;
  const std::size_t size = std::size_t{transition.end.page_count} + 1;
  if (size > checksums.capacity()) checksums.reserve(size + size / 8);
  checksums.resize(size);
  for (const PageNumber page : transition.pages) {
    if (page >= size) continue;
    const FrameNumber frame = pending_.Get(page);
    checksums[page] = frame != 0 ? pending_checksums_[frame - position_.frame - 1]
                                 : PageChecksum(page, *transition.after.Read(page));
    recent_[page % recent_.size()] = page;
  }
}

void AddResizedPages(Transition& transition) {
  const PageNumber before = transition.before.page_count(), after = transition.after.page_count();
  for (PageNumber page = std::min(before, after); page++ < std::max(before, after);) {
    if (page != LockBytePage(transition.after.page_size())) transition.pages.push_back(page);
  }
}

void WalTail::Remember(PageNumber page, FrameNumber frame, PageImage image) {
  if (cache_.size() * database_->page_size() >= kImageCacheBytes) cache_.clear();
  cache_[ImageKey(page, frame)] = std::move(image);
}

PageImage WalTail::Image(PageNumber page, FrameNumber frame) {
  if (const auto cached = cache_.find(ImageKey(page, frame)); cached != cache_.end()) return cached->second;
  auto image = std::make_shared<std::string>(database_->page_size(), '\0');
  database_->ReadPage(page, frame, *image);
  CheckImage(page, frame, *image);
  Remember(page, frame, image);
  return image;
}

std::unique_ptr<PageView> WalTail::Pages() {
  return std::make_unique<View>(*this, position_.page_count, nullptr);
}

void WalTail::ReadPages(PageNumber first, std::size_t bytes, std::string& out) {
  database_->ReadPages(first, bytes, frames_, position_.page_count, out);
}

}  // namespace redoubt
