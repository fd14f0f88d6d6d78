#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>

#include "shared/base/clock.h"

namespace redoubt {

// Long work reports its bytes through this, and is stopped by what it throws.
using Progress = std::function<void(std::string_view what, std::uint64_t done, std::uint64_t total)>;

inline void IgnoreProgress(std::string_view /*what*/, std::uint64_t /*done*/, std::uint64_t /*total*/) {}

// Turns reports into a line with an estimate, about once a second. Quick work says nothing. Thread-safe.
class ProgressMeter {
 public:
  explicit ProgressMeter(std::function<void(const std::string& line)> show) : show_(std::move(show)) {}

  void Report(std::string_view what, std::uint64_t done, std::uint64_t total);
  // Empty unless work is under way.
  std::string Line() const;

 private:
  std::string LineLocked() const;

  std::function<void(const std::string&)> show_;
  mutable std::mutex mutex_;
  std::string what_;
  std::uint64_t done_ = 0, total_ = 0;
  Instant started_, reported_, shown_;
};

}  // namespace redoubt
