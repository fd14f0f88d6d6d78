#pragma once

#include "daemon/election/elector.h"

namespace redoubt {

// None, in the daemon. The tests' redoubt_sabotaged is linked with another definition.
Sabotage ChosenSabotage();

}  // namespace redoubt
