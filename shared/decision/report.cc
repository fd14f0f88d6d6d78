#include "shared/decision/report.h"

namespace redoubt {

const Copy* PeerReport::Find(std::uint64_t database_id) const {
  const auto found = std::ranges::lower_bound(copies, database_id, {}, &Copy::database_id);
  return database_id != 0 && found != copies.end() && found->database_id == database_id ? &*found : nullptr;
}

bool PeerReport::leads() const { return !copies.empty() && std::ranges::all_of(copies, &Copy::primary); }

std::uint32_t PeerReport::epoch() const {
  std::uint32_t latest = 0;
  for (const Copy& copy : copies) latest = std::max(latest, copy.epoch);
  return latest;
}

}  // namespace redoubt
