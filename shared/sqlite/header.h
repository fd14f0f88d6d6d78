// The first hundred bytes of a database, as https://sqlite.org/fileformat2.html gives them.
#pragma once

#include <string_view>

#include "shared/base/bytes.h"
#include "shared/sqlite/page.h"

namespace redoubt {

inline constexpr std::string_view kSqliteMagic("SQLite format 3\0", 16);
inline constexpr std::size_t kDatabaseHeaderBytes = 100, kReadVersionOffset = 19, kReservedBytesOffset = 20,
                             kChangeCounterOffset = 24, kPageCountOffset = 28, kFreePagesOffset = 36,
                             kSchemaCookieOffset = 40, kLargestRootOffset = 52, kPageCountValidOffset = 92;

// What SQLite's own writes move only one way.
struct HeaderCounters {
  std::uint32_t changes = 0, schema = 0;
  // It falls only with a change of `schema`. 0 under auto_vacuum, where it falls at any time.
  PageNumber pages = 0;
};

// 0 if it is no header.
inline std::uint32_t PageSizeIn(std::string_view header) {
  if (header.size() < kDatabaseHeaderBytes || !header.starts_with(kSqliteMagic)) return 0;
  const std::uint32_t stated = LoadBig16(&header[kSqliteMagic.size()]),
                      size = stated == 1 ? kPageSizeMax : stated;
  return std::has_single_bit(size) && size >= kPageSizeMin ? size : 0;
}

// 0 if the header does not tell.
inline PageNumber PageCountIn(std::string_view header) {
  const bool valid = LoadBig32(&header[kPageCountValidOffset]) == LoadBig32(&header[kChangeCounterOffset]);
  return valid ? LoadBig32(&header[kPageCountOffset]) : 0;
}

inline HeaderCounters CountersIn(std::string_view header) {
  return {LoadBig32(&header[kChangeCounterOffset]), LoadBig32(&header[kSchemaCookieOffset]),
          LoadBig32(&header[kLargestRootOffset]) == 0 ? PageCountIn(header) : 0};
}

}  // namespace redoubt
