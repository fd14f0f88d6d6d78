#pragma once

#include "shared/role/role.h"
#include "shared/rpc/rpc.h"

namespace redoubt {

// The operator's commands, as a daemon runs them.

// Sends the operator a result, or a line of progress.
void Tell(Call& call, const std::string& text);
void TellProgress(Call& call, const std::string& text);

struct Waiting {
  std::function<Outcome<EpochLsa>()> head;
  std::function<std::string(EpochLsa)> obstacle;  // Empty once the node shows all up to there.
};
void ServeWait(const v1::WaitRequest& asked, Call& call, const Waiting& waiting);

std::string NotShownYet(EpochLsa target);
// As Waiting::obstacle, for the role's readers. Throws if they never will see it.
std::string ObstacleToShowing(const Store& store, const Role& role, EpochLsa target);

void ServeVerify(const Upkeep::Context& context, Role& role, Call& call);

}  // namespace redoubt
