#include "daemon/election/electable_site.h"

#include "daemon/roles/primary_role.h"

namespace redoubt {

NodeView ElectableSite::View() {
  // Before the log, which no longer grows once the node shows that it has stood.
  const Intent intent = site_.intent.Get();
  const Peer self = site_.Self();
  const Lineage& lineage = self.lineage();
  const std::shared_ptr<Role> role = role_();
  // Once a primary has gone on without etcd, the record there says nothing of who is in sync.
  const bool takes_part = lineage.membership.elects || intent.forced || lineage.successor == self.name;
  NodeView view{
      .self = {self.name, self.address, self.incarnation},
      .database_id = self.has_log() ? lineage.database_id : 0,
      .epoch = lineage.current().number,
      .flushed = self.log.end.lsa,
      .members = lineage.membership.members,
      .primary = self.is_primary,
      .working = role && role->database() != nullptr && takes_part && (!role->IsStuck() || intent.forced),
      .delayed = site_.options.delay > Duration(),
      .successor = lineage.successor == self.name,
      .forced = intent.forced,
      .stood_on = intent.stood_on};
  for (const Follower& follower : site_.followers.List()) {
    view.followers.push_back({{follower.name, follower.address, follower.incarnation},
                              follower.connected() && follower.seeded && !follower.leaving,
                              follower.flushed});
  }
  return view;
}

void ElectableSite::Lead(std::uint32_t epoch, BootTime until, const Members& wait_for,
                         const Members& in_sync) {
  if (const auto primary = std::dynamic_pointer_cast<PrimaryRole>(role_()))
    primary->Lead(epoch, until, wait_for, in_sync);
}

void ElectableSite::Stand(std::uint64_t version) {
  const bool news = site_.intent.Update([&](Intent& intent) {
    if (std::exchange(intent.stand_on, version) == version) return false;
    intent.stood_on = 0;
    if (version == 0) intent.open_epoch = 0;
    return true;
  });
  if (news) site_.wake();
}

void ElectableSite::Open(std::uint32_t epoch) {
  if (site_.intent.Update([&](Intent& intent) { return std::exchange(intent.open_epoch, epoch) != epoch; }))
    site_.wake();
}

void ElectableSite::Meet(const std::string& address) {
  if (site_.intent.Update(
          [&](Intent& intent) { return std::exchange(intent.leader_address, address) != address; }))
    site_.wake();
}

}  // namespace redoubt
