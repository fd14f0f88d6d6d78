#include "shared/log/page_change.h"

namespace redoubt {
namespace {

// An equal byte inside a range costs two bytes, and a new range about three.
constexpr std::size_t kEqualBytesEndingRange = 3;

std::size_t NextDifference(std::string_view before, std::string_view after, std::size_t at) {
  constexpr std::size_t kStride = 128;
  while (at + kStride <= before.size() && std::memcmp(&before[at], &after[at], kStride) == 0) at += kStride;
  while (at + 8 <= before.size() && Load<std::uint64_t>(&before[at]) == Load<std::uint64_t>(&after[at]))
    at += 8;
  while (at < before.size() && before[at] == after[at]) ++at;
  return at;
}

std::size_t EndOfRange(std::string_view before, std::string_view after, std::size_t start) {
  constexpr std::size_t kLongRange = 64;  // Past this, whole words are compared: compression finds the rest.
  std::size_t end = start + 1;
  for (std::size_t at = end; at < before.size() && at - end < kEqualBytesEndingRange; ++at) {
    if (before[at] == after[at]) continue;
    if (at - start >= kLongRange) {
      while (at + 9 <= before.size() &&
             Load<std::uint64_t>(&before[at + 1]) != Load<std::uint64_t>(&after[at + 1])) {
        at += 8;
      }
    }
    end = at + 1;
  }
  return end;
}

}  // namespace

std::uint64_t PutPageChange(std::string& out, PageNumber page, std::string_view before,
                            std::string_view after) {
  thread_local std::string ranges;
  ranges.clear();
  for (std::size_t done = 0, start = 0; (start = NextDifference(before, after, done)) < before.size();) {
    const std::size_t length = EndOfRange(before, after, start) - start;
    const std::string_view old_bytes = before.substr(start, length);
    const bool zeros = AllZeros(old_bytes);
    PutVarint(ranges, start - done);
    PutVarint(ranges, length << 1 | (zeros ? 1 : 0));
    if (!zeros) ranges += old_bytes;
    ranges += after.substr(start, length);
    done = start + length;
  }
  const std::uint64_t delta = PageChecksum(page, before) ^ PageChecksum(page, after);
  PutVarint(out, page);
  PutFixed(out, delta);
  PutCounted(out, ranges);
  return delta;
}

PageChange TakePageChange(ByteReader& reader) {
  PageChange change;
  change.page = reader.Varint<PageNumber>();
  change.checksum_delta = reader.Fixed<std::uint64_t>();
  change.ranges = reader.Counted();
  if (change.page == 0) throw Error(Fault::kDamaged, "the log has a change to page 0");
  return change;
}

void ForEachChangeIn(const Record& record, Lsa commit, const ChangeVisitor& visit) {
  for (ByteReader changes(record.payload); !changes.empty();)
    visit({TakePageChange(changes), record.lsa, commit});
}

void ApplyPageChange(std::string_view ranges, Direction direction, std::span<char> image) {
  for (ByteReader reader(ranges); !reader.empty();) {
    const std::uint64_t skip = reader.Varint(), word = reader.Varint(), length = word >> 1;
    if (skip > image.size() || length > image.size() - skip) {
      throw Error(Fault::kDamaged, "the log has a change past the end of its page");
    }
    const std::string_view old_bytes = reader.Take((word & 1) != 0 ? 0 : length);
    const std::string_view new_bytes = reader.Take(length);
    const std::string_view wanted = direction == Direction::kRedo ? new_bytes : old_bytes;
    if (wanted.empty()) {
      std::memset(image.data() + skip, 0, length);
    } else {
      std::memcpy(image.data() + skip, wanted.data(), length);
    }
    image = image.subspan(skip + length);
  }
}

}  // namespace redoubt
