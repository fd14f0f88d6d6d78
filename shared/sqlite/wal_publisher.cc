#include "shared/sqlite/wal_publisher.h"

#include <thread>
#include <utility>
#include <vector>

#include "shared/base/bytes.h"
#include "shared/base/poll.h"
#include "shared/base/random.h"
#include "shared/base/units.h"
#include "shared/sqlite/fence.h"
#include "shared/sqlite/header.h"

namespace redoubt {
namespace {

constexpr std::uint32_t kWalMagicLittleEndian = 0x377f0682;
constexpr std::size_t kFrameBufferBytes = 256 * kKiB;
constexpr std::uint64_t kWalFileBytesKept = 24 * kMiB;

}  // namespace

WalPublisher::WalPublisher(DatabaseFile& database, Duration patience) : WalPublisher(database) {
  if (Lock(patience)) return;
  throw Error(Fault::kFailed,
              fmt::format("process {} has kept a write transaction open on {} for over {}",
                          index_.Holder(WalLock::kWrite).value_or(0), database.path().native(),
                          FormatDuration(patience)),
              "let it finish, or end it");
}

std::unique_ptr<WalPublisher> WalPublisher::Try(DatabaseFile& database, Duration patience) {
  std::unique_ptr<WalPublisher> publisher(new WalPublisher(database));
  return publisher->Lock(patience) ? std::move(publisher) : nullptr;
}

bool WalPublisher::Lock(Duration patience) {
  PollUntil(Duration::max(), [&] { return (claim_ = database_.TryClaimWal()) != nullptr; });
  for (const Instant deadline = Now() + patience;; std::this_thread::sleep_for(20us)) {
    database_.ReadHeader();
    if (index_.TryLock(WalLock::kWrite, LockMode::kExclusive)) {
      if (const auto header = index_.ReadHeader()) {
        header_ = *header;
        break;
      }
      index_.Unlock(WalLock::kWrite);
    } else if (Now() > deadline) {
      return false;
    }
  }
  locked_ = true;
  staged_ = header_;
  index_.ForgetFramesAfter(header_.last_frame);
  index_.MapFrames(header_.last_frame, frames_);
  page_count_ = database_.PageCount(header_);
  fenced_ = database_.IsFenced(frames_);
  if (const std::string stored = database_.StoredHeader(frames_); stored.size() == kDatabaseHeaderBytes) {
    cookie_lead_ = CookieLeadIn(stored);
    logged_cookie_ = CountersIn(stored).schema - cookie_lead_;
  }
  return true;
}

WalPublisher::~WalPublisher() {
  // SQLite's next writer clears what a batch left in the index, as it does after any rollback.
  if (locked_) index_.Unlock(WalLock::kWrite);
}

void WalPublisher::Read(PageNumber page, std::span<char> out) {
  const FrameNumber frame = frames_.Get(page);
  if (page > page_count_ && frame <= header_.last_frame) {
    std::memset(out.data(), 0, out.size());
  } else {
    database_.ReadPage(page, frame, out);
  }
}

void WalPublisher::ReadPages(PageNumber first, std::size_t bytes, std::string& out) {
  REDOUBT_CHECK(staged_.last_frame == header_.last_frame);
  database_.ReadPages(first, bytes, frames_, page_count_, out);
}

void WalPublisher::BeginWal() {
  staged_.salts = RandomId();
  staged_.big_endian_checksums = 0;
  staged_.encoded_page_size = (page_size() & 0xff00) | page_size() >> 16;
  std::string header(kWalHeaderBytes, '\0');
  StoreBig32(&header[0], kWalMagicLittleEndian);
  StoreBig32(&header[4], kWalVersion);
  StoreBig32(&header[8], page_size());
  StoreAt(&header[kWalHeaderSaltsOffset], staged_.salts);
  staged_.frame_checksum =
      ContinueWalChecksum({}, std::string_view(header).substr(0, kWalHeaderChecksumOffset), false);
  StoreWalChecksum(&header[kWalHeaderChecksumOffset], staged_.frame_checksum);
  // Were new frames to reach the disk before this header, a power cut would bring back part of the old WAL.
  database_.wal().WriteAt(0, header);
  database_.wal().Sync();
  if (database_.wal().Size() > kWalFileBytesKept) database_.wal().Truncate(kWalFileBytesKept);
}

void WalPublisher::MarkFirstPage(std::span<char> page) {
  std::uint32_t cookie = LoadBig32(&page[kSchemaCookieOffset]);
  const bool outdated = std::exchange(schema_outdated_, false);
  if (fenced_) {
    if (cookie < logged_cookie_ || (cookie == logged_cookie_ && outdated))
      cookie_lead_ += logged_cookie_ - cookie + 1;
    cookie_lead_ = ShowFence(page, cookie_lead_);
  } else {
    cookie += std::exchange(cookie_lead_, 0);
    StoreBig32(&page[kSchemaCookieOffset], cookie);
  }
  logged_cookie_ = cookie;
}

void WalPublisher::WriteFrames(std::span<const PageWrite> pages, PageNumber commit_page_count) {
  if (pages.empty()) return;
  if (staged_.last_frame == 0) BeginWal();
  std::string buffer;
  buffer.reserve(std::min(pages.size() * (kFrameHeaderBytes + page_size()), 2 * kFrameBufferBytes));
  std::uint64_t offset = FrameOffset(staged_.last_frame + 1, page_size());
  for (const PageWrite& write : pages) {
    const bool last = &write == &pages.back();
    const std::size_t at = buffer.size();
    buffer.append(kFrameHeaderBytes, '\0').append(write.image);
    StoreBig32(&buffer[at], write.page);
    StoreBig32(&buffer[at + kFrameCommitOffset], last ? commit_page_count : 0);
    StoreAt(&buffer[at + kFrameSaltsOffset], staged_.salts);
    if (write.page == 1) MarkFirstPage(std::span(buffer).subspan(at + kFrameHeaderBytes));
    staged_.frame_checksum = FrameChecksum(staged_.frame_checksum, std::string_view(buffer).substr(at),
                                           staged_.big_endian_checksums != 0);
    StoreWalChecksum(&buffer[at + kFrameChecksumOffset], staged_.frame_checksum);
    frames_.Set(write.page, ++staged_.last_frame);
    index_.AddFrame(staged_.last_frame, write.page);
    if (last || buffer.size() >= kFrameBufferBytes) {
      database_.wal().WriteAt(offset, buffer);
      offset += buffer.size();
      buffer.clear();
    }
  }
}

void WalPublisher::Stage(std::span<const PageWrite> pages) { WriteFrames(pages, 0); }

void WalPublisher::Publish(std::span<const PageWrite> pages, PageNumber page_count) {
  std::vector<PageWrite> kept;
  for (const PageWrite& write : pages) {
    if (write.page <= page_count) kept.push_back(write);
  }
  std::string first_page;
  if (kept.empty()) {  // A commit needs a frame.
    first_page.resize(page_size());
    Read(1, first_page);
    kept.push_back({1, first_page});
  }
  WriteFrames(kept, page_count);
  staged_.page_count = page_count_ = page_count;
  index_.WriteHeader(staged_);
  header_ = staged_;
}

void WalPublisher::OfferReadMark() {
  for (int slot = kFirstMarkSlot; slot <= kLastMarkSlot; ++slot) {
    if (!index_.TryLock(ReadSlot(slot), LockMode::kExclusive)) continue;
    index_.SetMark(slot, header_.last_frame);
    index_.Unlock(ReadSlot(slot));
    return;
  }
}

void WalPublisher::SetFence(bool fenced) {
  if (fenced != fenced_) {
    fenced_ = fenced;
    Publish({}, page_count_);
  }
  Sync();
}

bool WalPublisher::TryRestart() {
  std::vector<WalLock> held;
  for (const WalLock lock : {WalLock::kCheckpoint, ReadSlot(1), ReadSlot(2), ReadSlot(3), ReadSlot(4)}) {
    if (!index_.TryLock(lock, LockMode::kExclusive)) break;
    held.push_back(lock);
  }
  const bool alone = held.size() == 1 + kLastMarkSlot;
  if (alone) {
    staged_.last_frame = 0;
    staged_.salts = RandomId();
    index_.ResetBackfill();  // First: left by a crash, the old count would hide new frames from readers.
    index_.WriteHeader(staged_);
    header_ = staged_;
    frames_.Clear();
  }
  for (const WalLock lock : held) index_.Unlock(lock);
  return alone;
}

void WalPublisher::Backfill() {
  database_.Checkpoint();
  database_.file().Sync();  // SQLite does so only if no commit came meanwhile.
}

bool WalPublisher::RestartWal(Duration patience) {
  if (header_.last_frame == 0) return true;
  database_.Checkpoint();
  for (const Instant deadline = Now() + patience;; std::this_thread::sleep_for(100us)) {
    if (index_.backfilled() == header_.last_frame && TryRestart()) return true;
    if (Now() >= deadline) return false;
    if (index_.backfilled() != header_.last_frame) database_.Checkpoint();
  }
}

bool WalPublisher::EmptyWal() {
  if (!RestartWal() || !database_.HasItsOwnWal()) return false;
  database_.file().Sync();
  database_.wal().Truncate(0);
  return true;
}

}  // namespace redoubt
