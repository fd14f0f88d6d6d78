#include "daemon/roles/upstream_choice.h"

#include <tuple>

namespace redoubt {

const Sighting* ChooseUpstream(const LogState& ours, const std::vector<Sighting>& answers,
                               const UpstreamWishes& wishes) {
  const auto rank = [](const Peer& peer) {
    return std::tuple(peer.lineage().current().number, peer.is_primary, peer.log.end.lsa);
  };
  const Sighting* best = nullptr;
  for (const Sighting& answer : answers) {
    const Peer& peer = *answer.peer;
    const Kinship kinship = Compare(*ours.lineage, peer.lineage());
    if (!peer.has_log() || (kinship != Kinship::kSame && kinship != Kinship::kNewer)) continue;
    const bool further = kinship == Kinship::kNewer || peer.log.end.lsa > ours.end.lsa;
    if (answer.address == wishes.cascade && (further || peer.log.end.lsa == ours.end.lsa)) return &answer;
    // Among standbys of one epoch, only the step-down record is worth fetching unasked.
    const bool worth_it = kinship == Kinship::kNewer || wishes.furthest || !peer.lineage().successor.empty();
    if (!peer.is_primary && !(further && worth_it)) continue;
    if (best == nullptr || rank(peer) > rank(*best->peer)) best = &answer;
  }
  return best;
}

}  // namespace redoubt
