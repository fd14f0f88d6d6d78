// A page-change record holds a run of these, one after another:
//
//   varint page number, u64 old checksum ^ new checksum, varint bytes of ranges, then for each range:
//   varint bytes since the last range, varint length << 1 | old bytes are all zeros, [old bytes], new bytes
#pragma once

#include <functional>
#include <span>

#include "shared/base/bytes.h"
#include "shared/log/record.h"
#include "shared/sqlite/page.h"

namespace redoubt {

struct PageChange {
  PageNumber page = 0;
  std::uint64_t checksum_delta = 0;
  std::string_view ranges;
};

// Appends the change from `before` to `after`, and returns its checksum delta.
std::uint64_t PutPageChange(std::string& out, PageNumber page, std::string_view before,
                            std::string_view after);
PageChange TakePageChange(ByteReader& reader);

// A change, and where it lies in the log.
struct LoggedChange : PageChange {
  Lsa record, commit;
};
using ChangeVisitor = std::function<void(const LoggedChange&)>;

// The changes in one page-change record, which belongs to the commit at `commit`.
void ForEachChangeIn(const Record& record, Lsa commit, const ChangeVisitor& visit);

inline void AdvanceChecksum(PageChecksums& checksums, const PageChange& change) {
  if (change.page >= checksums.size()) checksums.resize(std::size_t{change.page} + 1);
  checksums[change.page] ^= change.checksum_delta;
}

enum class Direction { kRedo, kUndo };

// Writes the new bytes, or the old, over `image`. Doing so twice does no harm.
void ApplyPageChange(std::string_view ranges, Direction direction, std::span<char> image);

}  // namespace redoubt
