#include "shared/log/framing.h"

#include <algorithm>

#include "shared/base/bytes.h"
#include "shared/base/compression.h"

namespace redoubt {
namespace {

constexpr std::size_t kChainBytes = 8, kTagBytes = 4, kCompressFromBytes = 256;
constexpr std::uint32_t kCompressedFlag = 0x80;
constexpr std::size_t kPageRoom = kLogPageBytes - kLogPageHeaderBytes;
static_assert(kChainBytes + kTagBytes == kRecordHeaderBytes);

// How many bytes of log `count` bytes of a record take from `at` on, page headers included.
std::size_t Span(Lsa at, std::size_t count) {
  const std::size_t room = at.offset() == 0 ? 0 : kLogPageBytes - at.offset();
  if (count <= room) return count;
  return count + (count - room + kPageRoom - 1) / kPageRoom * kLogPageHeaderBytes;
}

// The header of a page that a record of `size` bytes reaches with `done` of them behind it.
std::string PageHeader(Lsa at, std::size_t done, std::size_t size, std::uint64_t before, std::uint64_t own) {
  const std::size_t spill = done == 0 ? 0 : size - done;
  std::string header;
  PutFixed(header, at.page() << 16 | (spill < kPageRoom ? kLogPageHeaderBytes + spill : 0));
  PutFixed(header, done == 0 ? before : own);
  return header;
}

// Splits `size` bytes of a record at page ends, calling `page(lsa, done)` and `piece(lsa, done, count)`.
Lsa WalkPages(Lsa at, std::size_t size, const auto& page, const auto& piece) {
  for (std::size_t done = 0; done < size;) {
    if (at.offset() == 0) {
      page(at, done);
      at.byte += kLogPageHeaderBytes;
    }
    const std::size_t count = std::min(size - done, kLogPageBytes - at.offset());
    piece(at, done, count);
    at.byte += count;
    done += count;
  }
  return at;
}

void SetTag(std::string& bytes, RecordType type, bool compressed) {
  const auto stored = static_cast<std::uint32_t>(bytes.size() - kTagBytes);
  StoreAt(bytes.data(), stored << 8 | (compressed ? kCompressedFlag : 0) | static_cast<std::uint32_t>(type));
}

}  // namespace

PackedRecord Pack(RecordType type, std::string_view payload) {
  REDOUBT_CHECK(payload.size() <= kPayloadBytesMax);
  PackedRecord record{.bytes = std::string(kTagBytes, '\0')};
  bool compressed = false;
  if (payload.size() >= kCompressFromBytes) {
    PutVarint(record.bytes, payload.size());
    Compress(payload, record.bytes);
    compressed = record.bytes.size() - kTagBytes < payload.size();
  }
  if (!compressed) record.bytes.replace(kTagBytes, std::string::npos, payload);
  SetTag(record.bytes, type, compressed);
  return record;
}

PackedRecord PackSeal(Lsa at) {
  const Lsa header_end{at.byte + Span(at, kRecordHeaderBytes)};
  const std::size_t padding = (kLogPageBytes - header_end.offset()) % kLogPageBytes;
  PackedRecord record{.bytes = std::string(kTagBytes + padding, '\0')};
  SetTag(record.bytes, RecordType::kSeal, false);
  return record;
}

Record Unpack(const PackedRecord& packed) {
  Record record{.type = packed.type(), .lsa = packed.lsa, .end = packed.end};
  ByteReader reader(packed.bytes);
  if ((reader.Fixed<std::uint32_t>() & kCompressedFlag) == 0) {
    record.payload = reader.rest();
    return record;
  }
  const std::uint64_t size = reader.Varint();
  if (size > kPayloadBytesMax)
    throw Error(Fault::kDamaged, "a log record claims to be larger than any can be");
  record.payload.resize(size);
  Decompress(reader.rest(), record.payload);
  return record;
}

void Frame(PackedRecord& record, LogPoint at, std::string& out) {
  const std::uint64_t chain = Checksum(record.bytes, at.chain);
  const std::size_t size = kChainBytes + record.bytes.size();
  const std::string_view head(reinterpret_cast<const char*>(&chain), kChainBytes);
  const Lsa end = WalkPages(
      at.lsa, size, [&](Lsa page, std::size_t done) { out += PageHeader(page, done, size, at.chain, chain); },
      [&](Lsa, std::size_t done, std::size_t count) {
        const std::string_view of_head = head.substr(std::min(done, kChainBytes), count);
        out += of_head;
        if (count > of_head.size()) {
          out.append(record.bytes, done + of_head.size() - kChainBytes, count - of_head.size());
        }
      });
  record.lsa = at.lsa;
  record.end = {end, chain};
}

std::optional<std::size_t> Unframe(std::string_view bytes, LogPoint at, PackedRecord& record) {
  const auto source = [&](Lsa lsa) { return bytes.data() + (lsa.byte - at.lsa.byte); };
  if (const std::size_t span = Span(at.lsa, kRecordHeaderBytes); span > bytes.size()) return span;
  char header[kRecordHeaderBytes];
  WalkPages(
      at.lsa, kRecordHeaderBytes, [](Lsa, std::size_t) {},
      [&](Lsa lsa, std::size_t done, std::size_t count) { std::memcpy(header + done, source(lsa), count); });
  const auto chain = Load<std::uint64_t>(header);
  const auto tag = Load<std::uint32_t>(header + kChainBytes);
  if ((tag & 0x7f) == 0 || tag >> 8 > kPayloadBytesMax) return std::nullopt;

  const std::size_t size = kRecordHeaderBytes + (tag >> 8);
  const std::size_t span = Span(at.lsa, size);
  if (span > bytes.size()) return span;
  bool valid = true;
  record.bytes.clear();
  const Lsa end = WalkPages(
      at.lsa, size,
      [&](Lsa page, std::size_t done) {
        valid &= std::string_view(source(page), kLogPageHeaderBytes) ==
                 PageHeader(page, done, size, at.chain, chain);
      },
      [&](Lsa lsa, std::size_t done, std::size_t count) {
        const std::size_t skipped = done < kChainBytes ? std::min(count, kChainBytes - done) : 0;
        record.bytes.append(source(lsa) + skipped, count - skipped);
      });
  if (!valid || Checksum(record.bytes, at.chain) != chain) return std::nullopt;
  record.lsa = at.lsa;
  record.end = {end, chain};
  return span;
}

std::optional<LogPoint> FirstRecordOfPage(std::uint64_t page, std::string_view header) {
  if (header.size() < kLogPageHeaderBytes) return std::nullopt;
  const auto word = Load<std::uint64_t>(header.data());
  const std::size_t offset = word & 0xffff;
  if (word >> 16 != page || offset < kLogPageHeaderBytes || offset >= kLogPageBytes) return std::nullopt;
  // A record at the very top of a page owns the header, and so starts at offset 0.
  const Lsa lsa{Lsa::OfPage(page).byte + (offset == kLogPageHeaderBytes ? 0 : offset)};
  return LogPoint{lsa, Load<std::uint64_t>(header.data() + 8)};
}

}  // namespace redoubt
