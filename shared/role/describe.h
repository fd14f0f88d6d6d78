#pragma once

#include "shared/store/store.h"

namespace redoubt {

// What a follower lacks.
struct Backlog {
  std::optional<WallTime> unshipped_since, unapplied_since;  // The time of the oldest such commit.
  std::uint64_t unshipped_bytes = 0, unapplied_bytes = 0;
  Duration silence{};
};

// When the record at `lsa` was logged, by the clock that now shows `now`. That is `logged`, unless the clock
// has been set since.
WallTime TrueTime(const Store& store, Lsa lsa, WallTime logged, WallTime now);
// The same for the first commit after `lsa`, if there is one.
std::optional<WallTime> WaitingSince(const Store& store, const LogState& state, Lsa lsa, WallTime now);

// Sets the lag of a DatabaseStatus or a FollowerStatus. `now` is by the primary's clock.
void DescribeLag(const Backlog& backlog, WallTime now, auto& status) {
  const auto age = [&](std::optional<WallTime> time) {
    return time ? std::max(now - *time, Duration(1)) : Duration();
  };
  const Duration shipping = std::max(age(backlog.unshipped_since), backlog.silence);
  const Duration whole = std::max(age(backlog.unapplied_since), shipping);
  status.set_lag_seconds(Seconds(whole));
  status.set_lag_bytes(backlog.unshipped_bytes + backlog.unapplied_bytes);
  auto& lag = *status.mutable_lag();
  lag.set_shipping_seconds(Seconds(shipping));
  lag.set_applying_seconds(Seconds(whole - shipping));
  lag.set_shipping_bytes(backlog.unshipped_bytes);
  lag.set_applying_bytes(backlog.unapplied_bytes);
}

}  // namespace redoubt
