#include "shared/decision/in_sync_tracker.h"

#include <algorithm>
#include <utility>

namespace redoubt {

void InSyncTracker::Reset(BootTime now, const Members& standbys) {
  standbys_.clear();
  Recorded(now, standbys);
}

void InSyncTracker::Excuse(BootTime now) {
  for (Standby& standby : standbys_) {
    if (standby.stage != Stage::kOutside) standby.progressed = standby.answered = now;
  }
}

void InSyncTracker::Answered(const Member& node, BootTime asked, Duration promise) {
  for (Standby& standby : standbys_) {
    if (!SameNode(standby.node, node)) continue;
    standby.answered = std::max(standby.answered, asked);
    if (promise > Duration())
      standby.promised_until = std::max(standby.promised_until, asked + SafePartOf(promise));
  }
}

void InSyncTracker::Update(BootTime now, const Members& standbys,
                           const std::vector<FollowerProgress>& followers, Lsa flushed, bool may_join) {
  for (const Member& member : standbys) Entry(member).node.address = member.address;
  std::erase_if(standbys_, [&](const Standby& standby) {
    return standby.stage < Stage::kProposed && !Includes(standbys, standby.node);
  });
  for (Standby& standby : standbys_) {
    const auto follower = std::ranges::find_if(
        followers, [&](const FollowerProgress& each) { return SameNode(each.node, standby.node); });
    const bool known = follower != followers.end();
    standby.gone = !Includes(standbys, standby.node) || (known && follower->leaving);
    if (!known || !follower->connected || !follower->seeded) {
      if (standby.stage < Stage::kProposed) standby.stage = Stage::kOutside;
      continue;
    }
    const bool receiving = follower->received > std::exchange(standby.received, follower->received);
    if (receiving || follower->flushed > standby.flushed || follower->flushed >= flushed)
      standby.progressed = now;
    standby.flushed = follower->flushed;
    Advance(now, standby, flushed, may_join);
  }
}

void InSyncTracker::Advance(BootTime now, Standby& standby, Lsa flushed, bool may_join) {
  if (standby.stage >= Stage::kProposed) return;
  if (!may_join || Lost(now, standby)) {
    standby.stage = Stage::kOutside;
    standby.target = Lsa::Max();
  } else if (standby.stage == Stage::kOutside) {
    // Writes wait for it from here on, so it must first be no more than one round behind.
    if (standby.flushed >= std::min(standby.target, flushed)) standby.stage = Stage::kWaitedFor;
    standby.target = flushed;
  } else if (standby.stage == Stage::kWaitedFor) {
    // Whatever was acknowledged without it ends before this point.
    standby.stage = Stage::kCatchingUp;
    standby.target = flushed;
  }
  // The others must get there too: whichever leads next must find this member in its own log.
  const auto arrived = [&](const Standby& other) {
    return (&other != &standby && other.stage < Stage::kProposed) || other.flushed >= standby.target;
  };
  if (standby.stage == Stage::kCatchingUp && std::ranges::all_of(standbys_, arrived)) {
    standby.stage = Stage::kCaughtUp;
  }
}

Members InSyncTracker::Wanted(BootTime now, const Members& recorded) const {
  Members wanted;
  for (const Standby& standby : standbys_) {
    const bool belongs = standby.stage == Stage::kCaughtUp || standby.stage == Stage::kProposed ||
                         (standby.stage == Stage::kRecorded && Includes(recorded, standby.node));
    if (belongs && !Lost(now, standby)) wanted.push_back(standby.node);
  }
  return wanted;
}

void InSyncTracker::Proposed(const Members& standbys) {
  for (const Member& member : standbys) {
    Standby& standby = Entry(member);
    standby.stage = std::max(standby.stage, Stage::kProposed);
  }
}

void InSyncTracker::Recorded(BootTime now, const Members& standbys) {
  for (Standby& standby : standbys_) {
    if (standby.stage < Stage::kProposed || Includes(standbys, standby.node)) continue;
    standby.stage = Stage::kOutside;
    standby.target = Lsa::Max();
  }
  for (const Member& member : standbys) {
    Standby& standby = Entry(member);
    if (standby.stage == Stage::kOutside) standby.progressed = standby.answered = now;
    standby.stage = Stage::kRecorded;
  }
}

void InSyncTracker::AbandonLost(BootTime now) {
  std::erase_if(standbys_,
                [&](const Standby& each) { return each.stage != Stage::kOutside && Lost(now, each); });
}

bool InSyncTracker::Unsettled() const {
  return std::ranges::any_of(standbys_, [](const Standby& each) { return each.stage == Stage::kProposed; });
}

bool InSyncTracker::Joining() const {
  return std::ranges::any_of(standbys_, [](const Standby& each) {
    return each.stage != Stage::kOutside && each.stage != Stage::kRecorded;
  });
}

bool InSyncTracker::AnyLost(BootTime now) const {
  return std::ranges::any_of(
      standbys_, [&](const Standby& each) { return each.stage != Stage::kOutside && Lost(now, each); });
}

BootTime InSyncTracker::PromisedFrom(Stage least) const {
  BootTime until = BootTime::max();
  for (const Standby& standby : standbys_) {
    if (standby.stage >= least) until = std::min(until, standby.promised_until);
  }
  return until;
}

InSyncTracker::Standby& InSyncTracker::Entry(const Member& node) {
  for (Standby& standby : standbys_) {
    if (SameNode(standby.node, node)) return standby;
  }
  const BootTime long_ago = -patience_.value_or(Duration());
  return standbys_.emplace_back(Standby{
      .node = {node.name, node.address, node.incarnation}, .progressed = long_ago, .answered = long_ago});
}

bool InSyncTracker::Lost(BootTime now, const Standby& standby) const {
  return standby.gone || (patience_ && now - std::min(standby.progressed, standby.answered) >= *patience_);
}

Members InSyncTracker::From(Stage least) const {
  Members members;
  for (const Standby& standby : standbys_) {
    if (standby.stage >= least) members.push_back(standby.node);
  }
  return members;
}

}  // namespace redoubt
