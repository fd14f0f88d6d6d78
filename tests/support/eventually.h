#pragma once

#include "shared/base/poll.h"

namespace redoubt {

// Patient enough for a busy machine.
bool Eventually(const auto& condition) { return PollUntil(60s, condition); }

}  // namespace redoubt
