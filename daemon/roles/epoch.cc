#include "daemon/roles/epoch.h"

#include <fmt/format.h>

#include "primary/sync/guard_host.h"
#include "shared/base/crash_point.h"
#include "shared/base/random.h"

namespace redoubt {

void OpenEpoch(Site& site, std::uint32_t number, const Intent& intent, const LogAccess& write) {
  const Peer self = site.Self();
  const Lineage& lineage = self.lineage();
  const bool handed_over = lineage.successor == self.name && number == lineage.current().number + 1;

  // After a forced promotion, writes must not wait for those that are gone.
  Membership membership = lineage.membership;
  for (Member& member : membership.members) {
    const bool present = intent.answered.contains(member.name) && member.name != lineage.current().primary;
    member.in_sync = member.in_sync && (handed_over || present);
  }
  membership.Set({self.name, self.address, self.incarnation, membership.sync});

  const std::uint64_t id = RandomId();
  const Lsa oldest = site.store.folder().log().Segments().front();
  site.store.Checkpoint([&](Control& control) {
    control.former_epoch = self.is_primary ? lineage.current().id : 0;
    control.owned_epoch = id;
    control.cascading = false;
    // It is not known how far each member has come, until it connects.
    for (const Member& member : membership.members) {
      if (member.name != self.name) control.holds.try_emplace(member.name, oldest);
    }
  });
  CrashPoint("epoch-owned");
  write([&](CommitLogger& logger) {
    logger.OpenEpoch(number, id);
    logger.LogMembership(membership);
  });
  CrashPoint("epoch-opened");

  site.confirmed = true;
  site.Apply(RoleEvent::kOpenedHere);
  ++site.epochs_opened;
  const char* const cause = handed_over ? "a switchover" : intent.promoting ? "force" : "election";
  site.journal.Note("promotion", fmt::format("{} opened epoch {}, by {}", self.name, number, cause));
}

void GiveUpEpoch(Site& site, const Commit& shown) {
  GuardHost::Abandon(site.options.path);
  site.store.Checkpoint([&](Control& control) {
    control.owned_epoch = control.former_epoch = 0;
    control.applied = shown.lsa;
  });
  site.confirmed = false;
  CrashPoint("epoch-given-up");
}

}  // namespace redoubt
