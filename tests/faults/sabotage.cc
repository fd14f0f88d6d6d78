// Breaks a safety rule on purpose, to show that the fault campaign's checker notices.
#include "shared/decision/sabotage.h"

#include <cstdlib>
#include <string_view>

namespace redoubt {

Sabotage ChosenSabotage() {
  const char* const chosen = std::getenv("REDOUBT_LOSE_DATA_BY");
  const std::string_view name = chosen == nullptr ? "" : chosen;
  if (name == "no-holding") return Sabotage::kNoHolding;
  if (name == "no-fencing") return Sabotage::kNoFencing;
  return name == "no-in-sync-rule" ? Sabotage::kNoInSyncRule : Sabotage::kNone;
}

}  // namespace redoubt
