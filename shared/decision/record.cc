#include "shared/decision/record.h"

namespace redoubt {

const Seat* LeaderRecord::Find(std::uint64_t database_id) const {
  const auto found = std::ranges::lower_bound(seats, database_id, {}, &Seat::database_id);
  return found != seats.end() && found->database_id == database_id ? &*found : nullptr;
}

std::uint32_t LeaderRecord::epoch() const {
  std::uint32_t latest = 0;
  for (const Seat& seat : seats) latest = std::max(latest, seat.epoch);
  return latest;
}

Members LeaderRecord::InSync() const {
  Members members = seats.empty() ? Members() : seats.front().in_sync;
  for (const Seat& seat : seats) {
    std::erase_if(members, [&](const Member& member) {
      return !std::ranges::contains(seat.in_sync, member.name, &Member::name);
    });
  }
  return members;
}

}  // namespace redoubt
