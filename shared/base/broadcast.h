#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "shared/base/task.h"

namespace redoubt {

// Dropping it ends the subscription, though a call already under way may still arrive.
using Subscription = std::shared_ptr<const Callback>;

// Tells any number of listeners that something changed. Thread-safe.
class Broadcast {
 public:
  [[nodiscard]] Subscription Subscribe(Callback listener) {
    auto subscription = std::make_shared<const Callback>(std::move(listener));
    const std::lock_guard lock(mutex_);
    std::erase_if(listeners_, [](const auto& weak) { return weak.expired(); });
    listeners_.push_back(subscription);
    return subscription;
  }

  void Notify() {
    std::unique_lock lock(mutex_);
    const auto listeners = listeners_;
    lock.unlock();
    for (const auto& weak : listeners) {
      if (const auto listener = weak.lock()) (*listener)();
    }
  }

 private:
  std::mutex mutex_;
  std::vector<std::weak_ptr<const Callback>> listeners_;
};

}  // namespace redoubt
