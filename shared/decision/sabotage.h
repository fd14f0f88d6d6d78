#pragma once

namespace redoubt {

// Breaks one safety rule, to show that the checkers notice.
enum class Sabotage {
  kNone,
  kNoFencing,
  kNoInSyncRule,
  kAloneByDefault,
  kLocalMinInSync,
  kAnyMemberConfirms,
  kCopiesTakePart,
  kNoDoubtOfArbiter,
  kNoGroups,
  kNoLastTaking,
  kNoReadAfterUpload,
  kNoWaitAfterChallenge,
  kNoResumption,  // Only the simulation has this one.
  kNoHolding,     // Only the proxy has this one.
};

// None, in the daemon. The tests' redoubt_sabotaged is linked with another definition.
Sabotage ChosenSabotage();

}  // namespace redoubt
