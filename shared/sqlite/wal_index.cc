#include "shared/sqlite/wal_index.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <atomic>
#include <cstring>

#include "shared/base/error.h"
#include "shared/base/units.h"

namespace redoubt {
namespace {

constexpr std::size_t kBackfilledOffset = 96, kMarksOffset = 100, kLocksOffset = 120, kAttemptedOffset = 128;

// The index is a row of blocks, each with the page numbers of 4,096 frames and a hash table over them. The
// header takes the place of the first block's first page numbers.
constexpr std::size_t kBlockBytes = 32768, kBlockFrames = 4096, kHashSlots = 8192, kHashFactor = 383;
constexpr std::size_t kHeaderWords = 136 / 4;
constexpr std::size_t kMappedBytes = 8 * kGiB;  // Address space only: enough for a billion frames.

// The first salt, which changes at each restart of the -wal. A daemon of format 1 left the same here. 0 only
// for 0.
std::uint32_t FoldSalts(std::uint64_t salts) {
  return salts == 0 ? 0 : std::max(static_cast<std::uint32_t>(salts), std::uint32_t{1});
}

struct IndexPlace {
  std::size_t block;  // Its offset in the file.
  std::size_t first_word;
  std::uint16_t ordinal;  // From 1 within the block.

  std::size_t page_offset() const { return block + (first_word + ordinal - 1) * 4; }
  std::size_t hash_offset() const { return block + kBlockFrames * 4; }
};

IndexPlace PlaceOf(FrameNumber frame) {
  const std::size_t word = frame - 1 + kHeaderWords, block = word / kBlockFrames;
  const std::size_t first_word = block == 0 ? kHeaderWords : 0;
  return {block * kBlockBytes, first_word, static_cast<std::uint16_t>(word % kBlockFrames - first_word + 1)};
}

WalChecksum IndexHeaderChecksum(const WalIndexHeader& header) {
  return ContinueWalChecksum({}, {reinterpret_cast<const char*>(&header), offsetof(WalIndexHeader, checksum)},
                             false);
}

}  // namespace

WalIndex::WalIndex(const Path& path, LockMode mode) : file_(path, O_RDWR | O_NOFOLLOW) {
  if (!SetLock(mode, kIndexInUseByte) || file_.Size() < kBlockBytes) {
    throw Error(Fault::kFailed, fmt::format("{} is being reset by another process", path.native()));
  }
  void* const memory = ::mmap(nullptr, kMappedBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file_.fd(), 0);
  if (memory == MAP_FAILED) throw SystemError("map", path.native());
  memory_ = static_cast<char*>(memory);
}

WalIndex::~WalIndex() { ::munmap(memory_, kMappedBytes); }

bool WalIndex::SetLock(LockMode mode, int byte) {
  return file_.LockBytes(mode == LockMode::kShared ? F_RDLCK : F_WRLCK, byte, 1);
}

bool WalIndex::TryLock(WalLock lock, LockMode mode) {
  return SetLock(mode, kLocksOffset + static_cast<int>(lock));
}

void WalIndex::Unlock(WalLock lock) noexcept {
  struct flock range = {.l_type = F_UNLCK,
                        .l_whence = SEEK_SET,
                        .l_start = static_cast<off_t>(kLocksOffset) + static_cast<int>(lock),
                        .l_len = 1};
  // A lock that cannot be let go would hold up the application, and ending the process does let it go.
  REDOUBT_CHECK(::fcntl(file_.fd(), F_OFD_SETLK, &range) == 0);
}

std::optional<int> WalIndex::Holder(WalLock lock) const {
  return file_.HolderOfBytes(kLocksOffset + static_cast<int>(lock), 1);
}

std::uint32_t& WalIndex::Word(std::size_t offset) const {
  return *reinterpret_cast<std::uint32_t*>(memory_ + offset);
}

std::optional<WalIndexHeader> WalIndex::ReadHeader() const {
  // A writer stores the second copy first, so two equal copies are whole.
  WalIndexHeader first, second;
  std::memcpy(&first, memory_, sizeof first);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  std::memcpy(&second, memory_ + sizeof first, sizeof second);
  if (first != second || first.initialized == 0 || first.checksum != IndexHeaderChecksum(first))
    return std::nullopt;
  if (first.version != kWalVersion) {
    throw Error(Fault::kRefused,
                fmt::format("{} has the unknown WAL version {}", file_.path().native(), first.version));
  }
  return first;
}

void WalIndex::WriteHeader(WalIndexHeader& header) {
  ++header.change_count;
  header.checksum = IndexHeaderChecksum(header);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  std::memcpy(memory_ + sizeof header, &header, sizeof header);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  std::memcpy(memory_, &header, sizeof header);
}

FrameNumber WalIndex::backfilled() const { return std::atomic_ref(Word(kBackfilledOffset)).load(); }
FrameNumber WalIndex::mark(int slot) const { return std::atomic_ref(Word(kMarksOffset + slot * 4)).load(); }
void WalIndex::SetMark(int slot, FrameNumber frame) {
  std::atomic_ref(Word(kMarksOffset + slot * 4)).store(frame);
}

bool WalIndex::IsMending(std::uint64_t salts) const {
  return salts != 0 && std::atomic_ref(Word(kLocksOffset)).load() == FoldSalts(salts);
}
void WalIndex::SetMending(std::uint64_t salts) {
  std::atomic_ref(Word(kLocksOffset)).store(FoldSalts(salts));
}

void WalIndex::ResetBackfill() {
  std::atomic_ref(Word(kBackfilledOffset)).store(0);
  std::atomic_ref(Word(kAttemptedOffset)).store(0);
  for (int slot = kFirstMarkSlot; slot <= kLastMarkSlot; ++slot)
    SetMark(slot, slot == kFirstMarkSlot ? 0 : kUnusedMark);
}

void WalIndex::MapFrames(FrameNumber last, FrameMap& map) const {
  for (FrameNumber frame = 1; frame <= last; ++frame) map.Set(Word(PlaceOf(frame).page_offset()), frame);
}

void WalIndex::AddFrame(FrameNumber frame, PageNumber page) {
  const IndexPlace place = PlaceOf(frame);
  if (place.ordinal == 1) {
    // Written, not stored through the map: on a full disk that gives an error instead of SIGBUS.
    const std::size_t start = place.page_offset();
    file_.WriteAt(start, std::string(place.block + kBlockBytes - start, '\0'));
  }
  auto* const hash = reinterpret_cast<std::uint16_t*>(memory_ + place.hash_offset());
  std::size_t slot = page * kHashFactor % kHashSlots;
  for (std::size_t probes = 0; hash[slot] != 0; slot = (slot + 1) % kHashSlots) {
    if (++probes == kHashSlots)
      throw Error(Fault::kFailed, fmt::format("{} is corrupt", file_.path().native()));
  }
  Word(place.page_offset()) = page;
  std::atomic_ref(hash[slot]).store(place.ordinal);
}

void WalIndex::ForgetFramesAfter(FrameNumber last) {
  if (last == 0) return;
  const IndexPlace place = PlaceOf(last);
  auto* const hash = reinterpret_cast<std::uint16_t*>(memory_ + place.hash_offset());
  for (std::size_t slot = 0; slot < kHashSlots; ++slot) {
    if (hash[slot] > place.ordinal) std::atomic_ref(hash[slot]).store(0);
  }
  std::memset(memory_ + place.page_offset() + 4, 0, place.hash_offset() - place.page_offset() - 4);
}

}  // namespace redoubt
