#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace redoubt {

// Appends one LZ4 block to `out`.
void Compress(std::string_view bytes, std::string& out);
// Throws Fault::kDamaged unless the block fills `out` exactly.
void Decompress(std::string_view block, std::span<char> out);

std::uint64_t Checksum(std::string_view bytes, std::uint64_t seed = 0);

}  // namespace redoubt
