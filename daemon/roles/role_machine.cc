#include "daemon/roles/role_machine.h"

namespace redoubt {

RoleState NextState(RoleState state, RoleEvent event) {
  using enum RoleState;
  using enum RoleEvent;
  switch (event) {
    case kOpenedHere:
      return state == kToBeStandby ? state : kActive;
    case kOpenedElsewhere:
    case kOtherSuccessor:
      return kStandby;
    case kNamedSuccessor:
    case kPromoteAsked:
      return state == kStandby ? kToBeActive : state;
    case kStepDownAsked:
      return state == kActive ? kToBeStandby : state;
    case kLaterEpochMet:
      return state == kActive || state == kToBeStandby ? kToBeStandby : kStandby;
    case kAbandoned:
      return state == kActive || state == kToBeStandby ? kActive : kStandby;
  }
  return state;
}

RoleEvent EventInLog(const Lineage& lineage, const Control& control, std::string_view own_name) {
  if (!lineage.successor.empty()) {
    return lineage.successor == own_name ? RoleEvent::kNamedSuccessor : RoleEvent::kOtherSuccessor;
  }
  const std::uint64_t id = lineage.current().id;
  const bool owned = id != 0 && (id == control.owned_epoch || id == control.former_epoch);
  return owned ? RoleEvent::kOpenedHere : RoleEvent::kOpenedElsewhere;
}

std::string_view NameOf(RoleState state) {
  constexpr std::string_view kNames[] = {"standby", "to-be-active", "active", "to-be-standby"};
  return kNames[static_cast<int>(state)];
}

}  // namespace redoubt
