// Nothing else belongs here: the linker leaves this file out of a program that has its own definition.
#include "shared/decision/sabotage.h"

namespace redoubt {

Sabotage ChosenSabotage() { return Sabotage::kNone; }

}  // namespace redoubt
