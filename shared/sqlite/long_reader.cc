#include "shared/sqlite/long_reader.h"

#include "shared/base/units.h"
#include "shared/sqlite/lock_holders.h"

namespace redoubt {
namespace {

constexpr Duration kLongRead = 5s;
constexpr std::uint64_t kNotableWalBytes = 4 * kMiB, kHarmfulWalBytes = 32 * kMiB;

}  // namespace

LongReaderWatch::Finding LongReaderWatch::Look(DatabaseFile& database) {
  const WalIndex& index = database.index();
  const auto header = index.ReadHeader();
  if (!header) return {};
  std::optional<int> reader;
  int oldest_slot = 0;
  FrameNumber oldest_mark = header->last_frame;
  for (int slot = 0; slot <= kLastMarkSlot; ++slot) {
    const FrameNumber mark = slot == 0 ? 0 : index.mark(slot);
    if (mark >= oldest_mark) continue;
    if (const auto holder = index.Holder(ReadSlot(slot)))
      std::tie(reader, oldest_slot, oldest_mark) = std::tuple(holder, slot, mark);
  }
  const std::tuple oldest{header->salts, oldest_slot, oldest_mark};
  if (std::exchange(oldest_, oldest) != oldest || !reader) {
    since_ = Now();
    reported_ = false;
  }
  const std::uint64_t bytes = std::uint64_t{header->last_frame} * database.page_size();
  if (!reader || Now() - since_ < kLongRead || bytes < kNotableWalBytes) return {};
  return {fmt::format("{} keeps a read transaction open on {}, so its -wal grows; let it finish, or end it",
                      *reader > 0 ? "process " + DescribeProcess(*reader) : "a process in another container",
                      database.path().native()),
          !std::exchange(reported_, true), bytes >= kHarmfulWalBytes};
}

}  // namespace redoubt
