#include "shared/shipping/source_choice.h"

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

Duration SourceRota::NoteFailure(const std::string& address, const Error& error, Duration trouble) {
  const Duration pause = IsPassing(error) ? std::clamp<Duration>(trouble / 4, 20ms, 500ms)
                                          : 1s + std::min<Duration>(trouble, 10s);
  if (failures_.size() > kMembersMax) failures_.clear();
  failures_[address] = {Now(), Now() + pause};
  return pause;
}

bool SourceRota::IsResting(const std::string& address) const {
  return Now() < FailureOf(address).rests_until;
}

std::string SourceRota::Next(const std::string& preferred, const std::vector<std::string>& others) const {
  const std::string* next = &preferred;
  for (const std::string& other : others) {
    if (FailureOf(other).at < FailureOf(*next).at) next = &other;
  }
  return *next;
}

SourceRota::Failure SourceRota::FailureOf(const std::string& address) const {
  const auto found = failures_.find(address);
  return found == failures_.end() ? Failure() : found->second;
}

}  // namespace redoubt
