// SQLite's -wal file and the header of its index, as https://sqlite.org/walformat.html gives them.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <unordered_map>

#include "shared/sqlite/page.h"

namespace redoubt {

using FrameNumber = std::uint32_t;  // From 1. 0 stands for the database file.
using WalChecksum = std::array<std::uint32_t, 2>;

inline constexpr std::uint32_t kWalVersion = 3007000;
inline constexpr std::size_t kWalHeaderBytes = 32, kWalHeaderSaltsOffset = 16, kWalHeaderChecksumOffset = 24;
// Frame header: page number, the database's pages if this frame commits, salts, checksum.
inline constexpr std::size_t kFrameHeaderBytes = 24, kFrameCommitOffset = 4, kFrameSaltsOffset = 8,
                             kFrameChecksumOffset = 16;

inline std::uint64_t FrameOffset(FrameNumber frame, std::uint32_t page_size) {
  return kWalHeaderBytes + (frame - std::uint64_t{1}) * (kFrameHeaderBytes + page_size);
}

// Continues `sum` over `bytes`, whose size is a multiple of 8.
WalChecksum ContinueWalChecksum(WalChecksum sum, std::string_view bytes, bool big_endian);
// The checksum that a frame, header and page, must carry after one with `previous`.
WalChecksum FrameChecksum(WalChecksum previous, std::string_view frame, bool big_endian);
WalChecksum LoadWalChecksum(const char* at);
void StoreWalChecksum(char* at, WalChecksum sum);

// In the machine's byte order, as it lies in the -shm file.
struct WalIndexHeader {
  std::uint32_t version, unused, change_count;
  std::uint8_t initialized, big_endian_checksums;
  std::uint16_t encoded_page_size;
  FrameNumber last_frame;
  PageNumber page_count;
  WalChecksum frame_checksum;
  std::uint64_t salts;  // The bytes of the -wal header. They change whenever the WAL restarts.
  WalChecksum checksum;

  std::uint32_t page_size() const { return (encoded_page_size & 0xfe00) | (encoded_page_size & 1) << 16; }
  friend bool operator==(const WalIndexHeader&, const WalIndexHeader&) = default;
};
static_assert(sizeof(WalIndexHeader) == 48);

// The latest frame of each page. At most about 4 bytes for each page of the database, however long the WAL.
class FrameMap {
 public:
  FrameNumber Get(PageNumber page) const {
    const auto block = blocks_.find(page / kBlockPages);
    return block == blocks_.end() ? 0 : block->second[page % kBlockPages];
  }
  void Set(PageNumber page, FrameNumber frame) { blocks_[page / kBlockPages][page % kBlockPages] = frame; }
  void Clear() { blocks_.clear(); }
  bool empty() const { return blocks_.empty(); }

 private:
  static constexpr PageNumber kBlockPages = 64;
  std::unordered_map<PageNumber, std::array<FrameNumber, kBlockPages>> blocks_;
};

}  // namespace redoubt
