#include "daemon/election/in_sync_tracker.h"

#include <algorithm>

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

void InSyncTracker::Answered(BootTime asked, const PeerReport& answer) {
  for (Standby& standby : standbys_) {
    if (!SameNode(standby.node, answer.node)) continue;
    standby.answered = std::max(standby.answered, asked);
    if (answer.promise == Duration::zero()) continue;
    standby.promised_until = std::max(standby.promised_until, asked + SafePartOf(answer.promise));
  }
}

void InSyncTracker::Update(BootTime now, const NodeView& view, bool may_join) {
  std::erase_if(standbys_, [&](const Standby& standby) {
    return standby.stage < Stage::kProposed && !Includes(view.members, standby.node);
  });
  for (const Member& member : view.members) {
    if (member.name != view.self.name) Entry(member).node.address = member.address;
  }
  for (Standby& standby : standbys_) {
    const auto follower = std::ranges::find_if(
        view.followers, [&](const FollowerProgress& each) { return SameNode(each.node, standby.node); });
    if (follower == view.followers.end() || !follower->connected) {
      if (standby.stage < Stage::kProposed) standby.stage = Stage::kOutside;
      continue;
    }
    if (follower->flushed > standby.flushed || follower->flushed >= view.flushed) standby.progressed = now;
    standby.flushed = follower->flushed;
    Advance(now, standby, view, may_join);
  }
}

void InSyncTracker::Advance(BootTime now, Standby& standby, const NodeView& view, bool may_join) {
  if (standby.stage >= Stage::kProposed) return;
  if (!may_join || Lost(now, standby)) {
    standby.stage = Stage::kOutside;
    standby.target = Lsa::Max();
  } else if (standby.stage == Stage::kOutside) {
    // Writes wait for it from here on, so it must first be no more than one round behind.
    if (standby.flushed >= std::min(standby.target, view.flushed)) standby.stage = Stage::kWaitedFor;
    standby.target = view.flushed;
  } else if (standby.stage == Stage::kWaitedFor) {
    // Whatever was acknowledged without it ends before this point.
    standby.stage = Stage::kCatchingUp;
    standby.target = view.flushed;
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

Members InSyncTracker::WaitedFor() const { return From(Stage::kWaitedFor); }

Members InSyncTracker::InSync() const { return From(Stage::kRecorded); }

bool InSyncTracker::Unsettled() const {
  return std::ranges::any_of(standbys_, [](const Standby& each) { return each.stage == Stage::kProposed; });
}

bool InSyncTracker::Joining() const {
  return std::ranges::any_of(standbys_, [](const Standby& each) {
    return each.stage == Stage::kWaitedFor || each.stage == Stage::kCatchingUp;
  });
}

bool InSyncTracker::AnyLost(BootTime now) const {
  return std::ranges::any_of(
      standbys_, [&](const Standby& each) { return each.stage != Stage::kOutside && Lost(now, each); });
}

BootTime InSyncTracker::PromisedUntil() const {
  BootTime until = BootTime::max();
  for (const Standby& standby : standbys_) {
    if (standby.stage >= Stage::kProposed) until = std::min(until, standby.promised_until);
  }
  return until;
}

InSyncTracker::Standby& InSyncTracker::Entry(const Member& node) {
  for (Standby& standby : standbys_) {
    if (SameNode(standby.node, node)) return standby;
  }
  return standbys_.emplace_back(Standby{.node = node, .progressed = -patience_, .answered = -patience_});
}

bool InSyncTracker::Lost(BootTime now, const Standby& standby) const {
  return now - std::min(standby.progressed, standby.answered) >= patience_;
}

Members InSyncTracker::From(Stage least) const {
  Members members;
  for (const Standby& standby : standbys_) {
    if (standby.stage >= least) members.push_back(standby.node);
  }
  return members;
}

}  // namespace redoubt
