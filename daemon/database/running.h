#pragma once

#include "daemon/database/supervisor.h"
#include "daemon/election/electable_site.h"
#include "daemon/election/election.h"
#include "daemon/rows/local_audit.h"

namespace redoubt {

struct Supervisor::Running {
  Running(Supervisor& owner, Waker wake)
      : site(owner.options_, owner.node_, owner.journal_, std::move(wake)),
        electable(site, [&owner] { return owner.role_.Get(); }) {
    if (site.elects()) election.emplace(site.options, site.node, electable);
    if (!site.options.audit.folder.empty()) audit.emplace(site);
    if (!audit && site.store.control().holds.contains(kOwnAuditHold)) site.store.ReleaseHold(kOwnAuditHold);
  }

  Site site;
  ElectableSite electable;
  std::optional<Election> election;
  std::optional<LocalAudit> audit;
};

}  // namespace redoubt
