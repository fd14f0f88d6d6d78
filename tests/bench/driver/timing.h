// Clocks, and results as lines of "name value" on standard output.
#pragma once

#include <algorithm>
#include <chrono>
#include <iomanip>
#include <iostream>
#include <string>
#include <vector>

namespace bench {

// CLOCK_MONOTONIC, as Python's time.monotonic() is, so instants can be compared between processes.
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

inline Clock::time_point After(Clock::time_point start, double seconds) {
  return start + std::chrono::duration_cast<Clock::duration>(Seconds(seconds));
}

inline void Print(const std::string& name, double value) {
  std::cout << name << ' ' << std::setprecision(15) << value << '\n' << std::flush;
}

inline void Print(const std::string& name, Clock::time_point instant) {
  Print(name, Seconds(instant.time_since_epoch()).count());
}

// Prints milliseconds.
inline void PrintQuantiles(const std::string& name, std::vector<Seconds> samples) {
  if (samples.empty()) return;
  std::sort(samples.begin(), samples.end());
  for (const auto& [suffix, share] :
       {std::pair{"_median", 0.5}, {"_p99", 0.99}, {"_p999", 0.999}, {"_worst", 1.0}}) {
    const auto rank = static_cast<std::size_t>(share * static_cast<double>(samples.size()));
    Print(name + suffix, samples[std::min(rank, samples.size() - 1)].count() * 1000);
  }
}

}  // namespace bench
