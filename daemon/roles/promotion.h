#pragma once

#include "daemon/election/election.h"
#include "daemon/roles/role.h"
#include "shared/rpc/rpc.h"

namespace redoubt {

struct PromotionContext {
  Site& site;
  std::function<std::shared_ptr<Role>()> role;  // Null between two roles.
  Election* election;                           // Null without --etcd.
  Call& call;
};

// Runs `redoubt promote`. One may run at a time. The roles do the work: this asks for it, and waits.
void Promote(const PromotionContext& context, bool force);

}  // namespace redoubt
