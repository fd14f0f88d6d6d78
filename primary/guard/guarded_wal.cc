#include "guarded_wal.h"

#include <endian.h>

#include <algorithm>
#include <cstddef>
#include <cstring>

namespace redoubt::guard {
namespace {

thread_local int open_super_journals = 0;

// The part of a write at `offset` that falls on the 32-bit field at `field`.
std::string_view PartOn(std::int64_t field, std::string_view bytes, std::int64_t offset) {
  const std::int64_t begin = std::max(field, offset), end = std::min(field + 4, offset + std::ssize(bytes));
  return begin < end ? bytes.substr(begin - offset, end - begin) : std::string_view();
}

}  // namespace

GuardedWal::GuardedWal(sqlite3_file* file, GuardedDatabase& database)
    : HookedFile(file), database_(database) {
  xWrite = [](sqlite3_file* self, const void* bytes, int count, sqlite3_int64 offset) {
    return Of<GuardedWal>(self).Write({static_cast<const char*>(bytes), static_cast<std::size_t>(count)},
                                      offset);
  };
  database.WalOpened();
}

// Frames are told by their offsets: SQLite splits a write at the point where it syncs, and a shim may split
// or join any.
int GuardedWal::Write(std::string_view bytes, std::int64_t offset) {
  LearnPageSize(bytes, offset);
  const std::int64_t frame_bytes = FrameOffset(2, page_size_) - kWalHeaderBytes;
  const std::int64_t first = std::max<std::int64_t>(offset - kWalHeaderBytes, 0) / frame_bytes + 1;
  for (std::int64_t frame = first; FrameOffset(frame, page_size_) < offset + std::ssize(bytes); ++frame) {
    const std::int64_t field =
        FrameOffset(frame, page_size_) + std::int64_t{offsetof(FrameHeader, page_count_if_commit)};
    if (PartOn(field, bytes, offset).find_first_not_of('\0') == std::string_view::npos) continue;
    if (const int refusal = database_.BeforeCommitFrame(frame, open_super_journals == 0)) return refusal;
  }
  return real_->xWrite(file_, bytes.data(), static_cast<int>(bytes.size()), offset);
}

// The WAL's header is written before any frame, by this connection or another.
void GuardedWal::LearnPageSize(std::string_view bytes, std::int64_t offset) {
  std::uint32_t stored = 0;
  const std::string_view written = PartOn(kWalPageSizeOffset, bytes, offset);
  if (written.size() == sizeof stored) {
    std::memcpy(&stored, written.data(), sizeof stored);
  } else if (page_size_ != 0 && offset >= kWalHeaderBytes) {
    return;
  } else if (offset >= kWalHeaderBytes) {
    real_->xRead(file_, &stored, sizeof stored, kWalPageSizeOffset);
  }
  page_size_ = be32toh(stored);
}

SuperJournal::SuperJournal(sqlite3_file* file) : HookedFile(file) { ++open_super_journals; }

SuperJournal::~SuperJournal() { --open_super_journals; }

}  // namespace redoubt::guard
