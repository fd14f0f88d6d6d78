#pragma once

#include <cstdint>
#include <random>

namespace redoubt {

// An identity for a database, an epoch or a node. Never 0, which means "none".
inline std::uint64_t RandomId() {
  std::random_device source;
  return std::uniform_int_distribution<std::uint64_t>(1)(source);
}

}  // namespace redoubt
