// The encoding of everything that redoubt stores: little-endian integers, LEB128 varints, counted strings.
#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <limits>
#include <string>
#include <string_view>

#include "shared/base/error.h"

namespace redoubt {

static_assert(std::endian::native == std::endian::little);

template <std::integral T>
T Load(const char* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

template <std::integral T>
void StoreAt(char* at, T value) {
  std::memcpy(at, &value, sizeof value);
}

// SQLite's own files are big-endian.
inline std::uint16_t LoadBig16(const char* at) { return std::byteswap(Load<std::uint16_t>(at)); }
inline std::uint32_t LoadBig32(const char* at) { return std::byteswap(Load<std::uint32_t>(at)); }
inline void StoreBig32(char* at, std::uint32_t value) { StoreAt(at, std::byteswap(value)); }

inline bool AllZeros(std::string_view bytes) {
  return bytes.empty() ||
         (bytes[0] == 0 && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0);
}

template <std::integral T>
void PutFixed(std::string& out, T value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

inline void PutVarint(std::string& out, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7) out.push_back(static_cast<char>(value | 0x80));
  out.push_back(static_cast<char>(value));
}

inline void PutCounted(std::string& out, std::string_view bytes) {
  PutVarint(out, bytes.size());
  out.append(bytes);
}

// Reads untrusted bytes, which it does not own. Running past the end throws Fault::kDamaged.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  bool empty() const { return rest_.empty(); }
  std::string_view rest() const { return rest_; }

  std::string_view Take(std::uint64_t count) {
    if (count > rest_.size()) throw Error(Fault::kDamaged, "a field runs past the end of its record");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  template <std::integral T>
  T Fixed() {
    return Load<T>(Take(sizeof(T)).data());
  }

  template <std::unsigned_integral T = std::uint64_t>
  T Varint() {
    std::uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = Fixed<std::uint8_t>();
      value |= static_cast<std::uint64_t>(byte & 0x7f) << shift;
      if (byte >= 0x80) continue;
      if (value <= std::numeric_limits<T>::max()) return static_cast<T>(value);
      break;
    }
    throw Error(Fault::kDamaged, "a number in a record is out of range");
  }

  std::string_view Counted() { return Take(Varint()); }

 private:
  std::string_view rest_;
};

}  // namespace redoubt
