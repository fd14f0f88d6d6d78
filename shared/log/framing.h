// How records lie in the log's pages. docs/log-format.md has the whole format.
//
//   Page header:    0: u64 page number << 16 | offset of the first record that starts here, or 0
//                   8: u64 checksum of the record before that one
//   Record header:  0: u64 XXH3 of all that follows, seeded with the previous record's checksum
//                   8: u32 stored bytes << 8 | compressed << 7 | type
//
// A page header is written along with the record that reaches its page. So bytes are only ever appended,
// and a torn write cannot harm a flushed record.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "shared/log/record.h"

namespace redoubt {

inline constexpr std::size_t kLogPageHeaderBytes = 16, kRecordHeaderBytes = 12;

// A record as it is stored, perhaps compressed.
struct PackedRecord {
  Lsa lsa;
  LogPoint end;
  std::string bytes;  // From the header's type field on.

  RecordType type() const { return static_cast<RecordType>(bytes[0] & 0x7f); }
};

PackedRecord Pack(RecordType type, std::string_view payload);
// The seal that fills the page when it is written at `at`.
PackedRecord PackSeal(Lsa at);
Record Unpack(const PackedRecord& packed);

// Appends the bytes that put `record` at `at`, and sets its position.
void Frame(PackedRecord& record, LogPoint at, std::string& out);

// `bytes` are the log from `at`. Returns how many of them the record there takes, which may be more than
// there are, in which case `record` is untouched. Nothing if they are not a valid record.
std::optional<std::size_t> Unframe(std::string_view bytes, LogPoint at, PackedRecord& record);

// Where the first record that starts in a page does, by its header. Not yet verified.
std::optional<LogPoint> FirstRecordOfPage(std::uint64_t page, std::string_view header);

}  // namespace redoubt
