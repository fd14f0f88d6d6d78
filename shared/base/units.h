// Times, durations and sizes as people write and read them. The parsers throw Fault::kUsage.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "shared/base/clock.h"

namespace redoubt {

inline constexpr std::uint64_t kKiB = 1024, kMiB = 1024 * kKiB, kGiB = 1024 * kMiB;

// "250ms", "30s", "1h30m", "7d".
Duration ParseDuration(std::string_view text);
// "4096", "64KiB", "10GiB", "500MB".
std::uint64_t ParseSize(std::string_view text);
// RFC 3339, "2026-03-01 14:05" with a zone or in local time, or "15m ago".
WallTime ParseTime(std::string_view text, WallTime now);

// RFC 3339 in UTC, to the microsecond.
std::string FormatTime(WallTime time);
// Rounded for reading: "3.2 ms", "4 min".
std::string FormatDuration(Duration duration);
// Rounded for reading: "1.5 GiB".
std::string FormatSize(std::uint64_t bytes);

}  // namespace redoubt
