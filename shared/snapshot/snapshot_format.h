// The bytes of a snapshot.
//
//   Header, 128 bytes: "redoubtS", u32 version, u64 database id, u64 file size, u64 start LSA, u64 end LSA,
//                      the commit at the end, zeros, and last a u64 XXH3 of the rest.
//   Then runs of pages: u32 first page, u32 pages, u64 LSA as of which they were read, u32 stored bytes,
//                       u64 XXH3 of the stored bytes, a u64 checksum for each page, u64 XXH3 of all that,
//                       and the pages as one LZ4 block. The last run has no pages.
#pragma once

#include <optional>

#include "shared/snapshot/scan.h"

namespace redoubt {

struct Snapshot {
  Path path;
  std::uint64_t database_id = 0;
  std::uint64_t file_bytes = 0;
  Lsa start;   // Redo begins here.
  Commit end;  // The first commit that it can restore.
};

inline constexpr std::size_t kSnapshotHeaderBytes = 128;

std::string EncodeSnapshotHeader(const Snapshot& snapshot);
// Nothing if it is damaged. Throws Fault::kRefused if it is of a later format.
std::optional<Snapshot> DecodeSnapshotHeader(std::string_view bytes, const Path& path);

struct RunHeader {
  PageNumber first = 1;
  Lsa as_of;
  std::uint32_t stored_bytes = 0;
  std::uint64_t stored_checksum = 0;
  std::vector<std::uint64_t> checksums;

  static std::size_t BytesFor(std::size_t pages) { return 36 + 8 * pages; }
  std::size_t bytes() const { return BytesFor(checksums.size()); }
  // Becomes the header at the start of `bytes`. False if that is damaged, or does not follow this one.
  bool Advance(std::string_view bytes);
};

// Appends the header and then `stored`.
void PutRun(std::string& out, PageNumber first, Lsa as_of, std::span<const std::uint64_t> checksums,
            std::string_view stored);

}  // namespace redoubt
