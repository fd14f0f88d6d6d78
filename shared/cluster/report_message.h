#pragma once

#include "shared/decision/report.h"

namespace redoubt {

namespace v1 {
class GroupReport;
}

v1::GroupReport ToMessage(const PeerReport& report);
// Throws Fault::kUsage if it is malformed.
PeerReport FromMessage(const v1::GroupReport& message);

}  // namespace redoubt
