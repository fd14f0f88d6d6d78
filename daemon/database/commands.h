#pragma once

#include "daemon/database/site.h"
#include "daemon/roles/role.h"
#include "shared/rpc/rpc.h"

namespace redoubt {

// The operator's commands, as a daemon runs them.

// Sends the operator a result, or a line of progress.
void Tell(Call& call, const std::string& text);
void TellProgress(Call& call, const std::string& text);

struct Waiting {
  // Each may throw Fault::kUnreachable, and is then tried again.
  std::function<EpochLsa()> head;
  std::function<bool(EpochLsa)> shows;
};
void ServeWait(const v1::WaitRequest& asked, Call& call, const Waiting& waiting);

// Whether the role's readers see all up to `target`. Throws if they never will.
bool Shows(const Site& site, const Role& role, EpochLsa target);

void ServeVerify(Site& site, Role& role, Call& call);

}  // namespace redoubt
