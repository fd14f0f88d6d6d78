#pragma once

#include <functional>
#include <utility>

#include "shared/base/error.h"

namespace redoubt {

// These may block.
using Callback = std::function<void()>;
using ErrorHandler = std::function<void(const Error&)>;

// A callback that never waits for a disk, a peer or a task. It may therefore run under a lock, or on a thread
// that all databases share: gRPC's, the timer's or inotify's. Whoever makes one vouches for that, so nothing
// converts to it.
template <typename... Arguments>
class NonBlocking {
 public:
  NonBlocking() = default;  // Does nothing.
  explicit NonBlocking(std::function<void(Arguments...)> function) : function_(std::move(function)) {}

  void operator()(Arguments... arguments) const {
    if (function_) function_(std::forward<Arguments>(arguments)...);
  }

 private:
  std::function<void(Arguments...)> function_;
};

// Mostly made by a Task. It converts to a Callback.
using Waker = NonBlocking<>;

}  // namespace redoubt
