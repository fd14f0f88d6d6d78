#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

namespace redoubt {

inline constexpr std::uint64_t kLogPageBytes = 16384;

// A log sequence address: the place between two bytes of the log. A commit is known by the LSA at which
// its record ends.
struct Lsa {
  std::uint64_t byte = 0;

  static constexpr Lsa OfPage(std::uint64_t page) { return {page * kLogPageBytes}; }
  static constexpr Lsa Max() { return OfPage(1ULL << 48); }
  constexpr std::uint64_t page() const { return byte / kLogPageBytes; }
  constexpr std::uint64_t offset() const { return byte % kLogPageBytes; }
  friend constexpr auto operator<=>(Lsa, Lsa) = default;
};

// 0 unless `to` is the later.
constexpr std::uint64_t BytesBetween(Lsa from, Lsa to) { return from < to ? to.byte - from.byte : 0; }

// An LSA as users see it: "2/1043:512".
struct EpochLsa {
  std::uint32_t epoch = 0;
  Lsa lsa;
  friend constexpr bool operator==(EpochLsa, EpochLsa) = default;
};

std::string ToString(Lsa lsa);
std::string ToString(EpochLsa position);
// Throws Fault::kUsage.
EpochLsa ParseLsa(std::string_view text);

// An LSA with the checksum of the record that ends there, which vouches for all the log before it.
struct LogPoint {
  Lsa lsa;
  std::uint64_t chain = 0;
  friend constexpr auto operator<=>(LogPoint, LogPoint) = default;
};

}  // namespace redoubt
