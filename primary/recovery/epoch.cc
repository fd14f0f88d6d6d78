#include "primary/recovery/epoch.h"

#include <fmt/format.h>

#include "primary/sync/guard_host.h"
#include "shared/base/crash_point.h"

namespace redoubt {

std::uint64_t OpenEpoch(const Workspace& work, const std::string& node, const Orders& orders,
                        const LogAccess& write) {
  std::vector<std::string> standbys;
  for (const Member& member : orders.membership->members) {
    if (member.name != node) standbys.push_back(member.name);
  }
  const std::uint64_t id = work.store.OwnNextEpoch(standbys);
  CrashPoint("epoch-owned");
  write([&](CommitLogger& logger) {
    logger.OpenEpoch(orders.epoch, id);
    logger.LogMembership(*orders.membership);
  });
  CrashPoint("epoch-opened");
  work.journal.Note("promotion", fmt::format("{} opened epoch {}, by {}", node, orders.epoch, orders.cause));
  return id;
}

void GiveUpEpoch(const Workspace& work, const Commit& shown) {
  GuardHost::Abandon(work.options.path);
  work.store.GiveUpEpoch(shown.lsa);
  CrashPoint("epoch-given-up");
}

}  // namespace redoubt
