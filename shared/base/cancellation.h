#pragma once

#include <atomic>

#include "shared/base/broadcast.h"

namespace redoubt {

// Tells long work to stop. Thread-safe.
class Cancellation {
 public:
  void Cancel() {
    cancelled_ = true;
    listeners_.Notify();
  }

  bool cancelled() const { return cancelled_; }
  void ThrowIfCancelled() const {
    if (cancelled_)
      throw Error(Fault::kCancelled,
                  "the work was interrupted, since the node is stopping or changing its role");
  }

  // For work that blocks: `interrupt` runs when it is cancelled. Throws if it has been already.
  [[nodiscard]] Subscription OnCancel(Callback interrupt) {
    Subscription subscription = listeners_.Subscribe(std::move(interrupt));
    ThrowIfCancelled();
    return subscription;
  }

 private:
  std::atomic<bool> cancelled_ = false;
  Broadcast listeners_;
};

}  // namespace redoubt
