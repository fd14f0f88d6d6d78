#pragma once

namespace redoubt {

// The build reads it from here.
inline constexpr const char* kVersion = "0.1.0";

}  // namespace redoubt
