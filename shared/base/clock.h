#pragma once

#include <chrono>
#include <ctime>

namespace redoubt {

using std::chrono_literals::operator""h;
using std::chrono_literals::operator""min;
using std::chrono_literals::operator""s;
using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""us;

using Duration = std::chrono::microseconds;

// Timeouts use this clock, which never jumps.
using Instant = std::chrono::time_point<std::chrono::steady_clock, Duration>;
inline Instant Now() { return std::chrono::time_point_cast<Duration>(std::chrono::steady_clock::now()); }

// Time since the machine started, counting suspension: a lease must run out while its holder sleeps.
using BootTime = Duration;
inline BootTime BootNow() {
  timespec now{};
  ::clock_gettime(CLOCK_BOOTTIME, &now);
  return std::chrono::seconds(now.tv_sec) + BootTime(now.tv_nsec / 1000);
}

// Only for times that people read or name.
using WallTime = std::chrono::sys_time<Duration>;
inline WallTime WallNow() { return std::chrono::time_point_cast<Duration>(std::chrono::system_clock::now()); }

inline double Seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }
inline Duration FromSeconds(double seconds) {
  return std::chrono::round<Duration>(std::chrono::duration<double>(seconds));
}

}  // namespace redoubt
