#pragma once

#include <algorithm>
#include <memory>
#include <thread>

#include "shared/base/clock.h"

namespace redoubt {

// Waits for a condition that nothing signals, adding at most a tenth to the time that it takes. For commands
// and role changes, not for the path of a commit. False on timeout.
bool PollUntil(Duration timeout, const auto& condition) {
  const Instant start = Now();
  while (!condition()) {
    const Duration waited = Now() - start;
    if (waited >= timeout) return false;
    std::this_thread::sleep_for(std::clamp<Duration>(waited / 10, 100us, 20ms));
  }
  return true;
}

// Work that recurs each second does so on the second, so that all of a daemon's databases share one wake.
inline Duration UntilNextSecond() { return 1s - Now().time_since_epoch() % 1s; }

// Waits until no one else has a share in it.
template <typename T>
void AwaitLastUse(const std::shared_ptr<T>& shared) {
  PollUntil(Duration::max(), [&] { return shared.use_count() <= 1; });
}

}  // namespace redoubt
