#include "shared/base/compression.h"

#include <lz4.h>
#include <xxhash.h>

#include "shared/base/error.h"

namespace redoubt {

void Compress(std::string_view bytes, std::string& out) {
  const std::size_t start = out.size();
  const int room = LZ4_compressBound(bytes.size());
  out.resize(start + room);
  const int size = LZ4_compress_default(bytes.data(), &out[start], bytes.size(), room);
  REDOUBT_CHECK(size > 0);
  out.resize(start + size);
}

void Decompress(std::string_view block, std::span<char> out) {
  if (LZ4_decompress_safe(block.data(), out.data(), block.size(), out.size()) !=
      static_cast<int>(out.size())) {
    throw Error(Fault::kDamaged, "a compressed block is malformed");
  }
}

std::uint64_t Checksum(std::string_view bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

}  // namespace redoubt
