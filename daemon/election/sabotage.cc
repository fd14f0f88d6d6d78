// Nothing else belongs here: the linker leaves this file out of a program that has its own definition.
#include "daemon/election/sabotage.h"

namespace redoubt {

Sabotage ChosenSabotage() { return Sabotage::kNone; }

}  // namespace redoubt
