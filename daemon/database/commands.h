#pragma once

#include "daemon/database/site.h"
#include "daemon/roles/role.h"
#include "shared/rpc/rpc.h"

namespace redoubt {

// The operator's commands, as a daemon runs them.

inline constexpr char kWaitMethod[] = "/redoubt.v1.Admin/Wait";
inline constexpr char kVerifyMethod[] = "/redoubt.v1.Admin/Verify";
inline constexpr char kPromoteMethod[] = "/redoubt.v1.Admin/Promote";
inline constexpr char kForgetMethod[] = "/redoubt.v1.Admin/Forget";
inline constexpr char kReloadMethod[] = "/redoubt.v1.Admin/Reload";

// Sends the operator a result, or a line of progress.
void Tell(Call& call, const std::string& text);
void TellProgress(Call& call, const std::string& text);

struct Waiting {
  // Each may throw Fault::kUnreachable, and is then tried again.
  std::function<EpochLsa()> head;
  std::function<bool(EpochLsa)> shows;
};
void ServeWait(const std::string& request, Call& call, const Waiting& waiting);

// Whether the role's readers see all up to `target`. Throws if they never will.
bool Shows(const Site& site, const Role& role, EpochLsa target);

void ServeVerify(Site& site, Role& role, Call& call);

}  // namespace redoubt
