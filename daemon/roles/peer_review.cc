#include "daemon/roles/peer_review.h"

#include <fmt/format.h>

#include "shared/log/log_queries.h"

namespace redoubt {

Verdict PeerReview::Review(const LogState& ours) {
  Verdict verdict;
  const std::uint64_t incarnation = site_.store.control().incarnation;
  for (const Sighting& sighting : site_.peers.All()) {
    if (!sighting.peer || sighting.peer->lineage().epochs.empty()) continue;
    const Peer& peer = *sighting.peer;
    if (peer.address == site_.node.address && peer.incarnation == incarnation) continue;
    const bool is_recent = sighting.HeardSince(Now() - 3 * kSilenceMax);
    const Kinship kinship = Compare(*ours.lineage, peer.lineage());
    if (kinship == Kinship::kNewer) {
      verdict.newer = peer;
    } else if (kinship == Kinship::kUnrelated) {
      const Member* const namesake = peer.lineage().membership.Find(site_.node.name);
      if (!is_recent || namesake == nullptr || namesake->address != site_.node.address) continue;
      verdict.alarm = fmt::format(
          "{0} has another database, and counts this node as a member of it; if this node lost its data, "
          "make sure "
          "that another is the primary, and start this one empty with --follow; if that database is given "
          "up, stop {0}",
          peer.name);
    } else if (kinship == Kinship::kSame && peer.is_primary) {
      if (is_recent)
        verdict.alarm = fmt::format(
            "{} runs on a copy of this node's data directory; stop the copy, and start it empty with "
            "--follow",
            peer.name);
    } else if (std::string alarm = AlarmAbout(peer, ours); !alarm.empty()) {
      verdict.alarm = std::move(alarm);
    } else if (peer.has_log() && sighting.HeardSince(since_)) {
      verdict.confirmed = true;
    }
  }
  return verdict;
}

std::string PeerReview::AlarmAbout(const Peer& peer, const LogState& ours) {
  constexpr const char* kRemedy =
      "run `redoubt promote --force` on the node whose data is right, and the other's commits are saved";
  const Kinship kinship = Compare(*ours.lineage, peer.lineage());
  if (kinship == Kinship::kRival) {
    return fmt::format("{} has an epoch {} of its own, as this node has; {}", peer.name,
                       ours.lineage->current().number, kRemedy);
  }
  if (kinship != Kinship::kSame || !peer.has_log() || matched_[peer.name] == peer.log.end) return {};
  const LogPoint end = site_.store.RequireLog()->flushed().end;  // It may have moved before the peer spoke.
  try {
    if (!LogContains(site_.store.folder().log(), end, peer.log.end)) {
      return fmt::format("the log of {} {} this node's, which may have been rolled back; {}", peer.name,
                         peer.log.end.lsa > end.lsa ? "is ahead of" : "differs from", kRemedy);
    }
  } catch (const Error& error) {
    if (error.fault() != Fault::kNotKept && error.fault() != Fault::kDamaged) throw;
  }
  matched_[peer.name] = peer.log.end;
  return {};
}

}  // namespace redoubt
