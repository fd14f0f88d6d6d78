#include "shared/base/progress.h"

#include <fmt/core.h>

#include "shared/base/units.h"

namespace redoubt {

void ProgressMeter::Report(std::string_view what, std::uint64_t done, std::uint64_t total) {
  std::unique_lock lock(mutex_);
  reported_ = Now();
  if (what != what_ || done < done_ || done_ == total_) {
    what_ = what;
    started_ = shown_ = reported_;
  }
  done_ = done;
  total_ = std::max(done, total);
  if (reported_ - shown_ < 1s) return;
  shown_ = reported_;
  const std::string line = LineLocked();
  lock.unlock();
  show_(line);
}

std::string ProgressMeter::Line() const {
  const std::lock_guard lock(mutex_);
  // Work that ends does not say so. Brief work is left out, or it would linger for longer than it took.
  const bool current = shown_ != started_ && Now() - reported_ < 3s;
  return done_ < total_ && current ? LineLocked() : "";
}

std::string ProgressMeter::LineLocked() const {
  std::string line = fmt::format("{}: {} of {}", what_, FormatSize(done_), FormatSize(total_));
  if (done_ == 0) return line;
  const auto left = (reported_ - started_) * (static_cast<double>(total_ - done_) / done_);
  return fmt::format("{}, about {} left", line, FormatDuration(std::chrono::duration_cast<Duration>(left)));
}

}  // namespace redoubt
