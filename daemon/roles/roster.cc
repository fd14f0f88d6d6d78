#include "daemon/roles/roster.h"

#include <algorithm>
#include <utility>

namespace redoubt {

Membership Roster::Review(const Membership& logged, const std::vector<Follower>& followers, Lsa flushed) {
  Membership wanted = logged;
  wanted.sync = sync_;
  wanted.elects = elects_;
  for (Member& member : wanted.members) member.in_sync = member.in_sync && keeps_in_sync_;
  wanted.Set({self_.name, self_.address, self_.incarnation, keeps_in_sync_});

  std::erase_if(joining_, [&](const auto& entry) {
    const auto follower = std::ranges::find(followers, entry.first, &Follower::name);
    return follower == followers.end() || !follower->connected() || follower->leaving ||
           follower->incarnation != entry.second.incarnation;
  });
  for (const Follower& follower : followers) {
    const Member* const known = wanted.Find(follower.name);
    // One that is still being seeded is of no use, but it has lost its earlier log all the same.
    if (known == nullptr &&
        (!follower.seeded || !follower.connected() || wanted.members.size() >= kMembersMax))
      continue;
    bool in_sync =
        known != nullptr && known->in_sync && known->incarnation == follower.incarnation && !follower.leaving;
    if (!in_sync && keeps_in_sync_ && follower.seeded && follower.connected() && !follower.leaving) {
      in_sync = Advance(follower, flushed);
    }
    wanted.Set({follower.name, follower.address, follower.incarnation, in_sync});
  }
  return wanted;
}

bool Roster::Advance(const Follower& follower, Lsa flushed) {
  Joiner& joiner =
      joining_.try_emplace(follower.name, Joiner{follower.incarnation, Joiner::kApproaching, flushed})
          .first->second;
  if (joiner.stage == Joiner::kApproaching) {
    // Writes wait for it from here on, so it must first be close.
    if (follower.flushed < joiner.target) return false;
    joiner.stage = BytesBetween(follower.flushed, flushed) <= kMiB ? Joiner::kAwaited : Joiner::kApproaching;
    joiner.target = flushed;
    return false;
  }
  if (std::exchange(joiner.stage, Joiner::kCatchingUp) == Joiner::kAwaited) joiner.target = flushed;
  if (follower.flushed < joiner.target) return false;
  joining_.erase(follower.name);
  return true;
}

Members Roster::InSync(const Membership& logged) const {
  Members members = logged.members;
  std::erase_if(members, [&](const Member& member) { return !member.in_sync || member.name == self_.name; });
  return members;
}

Members Roster::Awaited(const Membership& logged) const {
  Members members = InSync(logged);
  for (const auto& [name, joiner] : joining_) {
    if (joiner.stage != Joiner::kApproaching) members.push_back({name, "", joiner.incarnation});
  }
  return members;
}

}  // namespace redoubt
