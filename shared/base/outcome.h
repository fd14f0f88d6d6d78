// Outcomes that are expected, as values.
#pragma once

#include <expected>
#include <optional>
#include <string>

#include "shared/base/error.h"

namespace redoubt {

// A value, or why there is none at present.
template <typename T>
using Outcome = std::expected<T, std::string>;

// Runs `read`, which reads stored history. Returns why not, if that is damaged or no longer kept.
[[nodiscard]] std::optional<Error> LossIn(const auto& read) {
  try {
    read();
    return std::nullopt;
  } catch (const Error& error) {
    if (error.fault() != Fault::kDamaged && error.fault() != Fault::kNotKept) throw;
    return error;
  }
}

// Whether a call failed only because its peer is away, or is changing its role.
inline bool IsPassing(const Error& error) {
  return error.fault() == Fault::kUnreachable || error.fault() == Fault::kCancelled;
}

}  // namespace redoubt
