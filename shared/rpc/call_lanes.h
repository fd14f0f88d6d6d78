// Which of the pool's lanes serves a call, and how many calls may wait for it.
#pragma once

#include <string_view>

#include "shared/base/thread_pool.h"

namespace redoubt {

// Runs a call's handler on the pool. Throws Fault::kUnreachable if too many calls of its kind are open.
void SpawnHandler(std::string_view path, Callback handler);

}  // namespace redoubt
