// What the guard needs of https://sqlite.org/walformat.html and fileformat2.html.
#pragma once

#include <array>
#include <cstdint>

namespace redoubt::guard {

inline constexpr int kWriteLockSlot = 0, kCheckpointSlot = 1, kFirstReadSlot = 3;
inline constexpr int kIndexRegionBytes = 32768;
inline constexpr int kWalHeaderBytes = 32, kWalPageSizeOffset = 8;

// The start of the -shm, in the machine's byte order.
struct IndexHeader {
  std::uint32_t version, unused, commits;
  std::uint8_t initialised, big_endian_checksums;
  std::uint16_t encoded_page_size;
  std::uint32_t last_frame, page_count;
  std::array<std::uint32_t, 2> frame_checksum, salts;

  std::uint32_t page_size() const { return encoded_page_size == 1 ? 65536 : encoded_page_size; }
};
static_assert(sizeof(IndexHeader) == 40);

// Big-endian, though the salts are only ever copied.
struct FrameHeader {
  std::uint32_t page, page_count_if_commit;
  std::array<std::uint32_t, 2> salts, checksum;
};
static_assert(sizeof(FrameHeader) == 24);

// Frames count from 1.
constexpr std::int64_t FrameOffset(std::int64_t frame, std::uint32_t page_size) {
  return kWalHeaderBytes + (frame - 1) * static_cast<std::int64_t>(sizeof(FrameHeader) + page_size);
}

}  // namespace redoubt::guard
