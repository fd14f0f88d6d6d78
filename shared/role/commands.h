#pragma once

#include "shared/role/role.h"
#include "shared/rpc/rpc.h"

namespace redoubt {

// The operator's commands, as a daemon runs them.

// Sends the operator a result, or a line of progress.
void Tell(Call& call, const std::string& text);
void TellProgress(Call& call, const std::string& text);

std::string NotShownYet(EpochLsa target);
// Throws if that part of its epoch was abandoned, or never was.
void RequireInHistory(const Lineage& lineage, EpochLsa target);
// Empty once the role's readers see all up to there. Throws if they never will see it.
std::string ObstacleToShowing(const Store& store, const Role& role, EpochLsa target);

void ServeVerify(const Upkeep::Context& context, Role& role, Call& call);

}  // namespace redoubt
