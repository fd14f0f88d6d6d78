#pragma once

#include <cstdint>
#include <string_view>

#include "shared/log/log_state.h"
#include "shared/store/control.h"

namespace redoubt {

// A node's role for one database. It does no I/O: the log's heartbeats and the operator drive it.

enum class RoleState { kStandby, kToBeActive, kActive, kToBeStandby };

enum class RoleEvent {
  // What the log's latest opening or step-down means for this node.
  kOpenedHere,
  kOpenedElsewhere,
  kNamedSuccessor,
  kOtherSuccessor,

  kPromoteAsked,
  kStepDownAsked,
  kLaterEpochMet,
  kAbandoned,  // A promotion or a step-down failed before it reached the log.
};

// An event that makes no sense in a state leaves it as it is.
RoleState NextState(RoleState state, RoleEvent event);

RoleEvent EventInLog(const Lineage& lineage, const Control& control, std::string_view own_name);

std::string_view NameOf(RoleState state);

}  // namespace redoubt
