#pragma once

#include <mutex>
#include <utility>

namespace redoubt {

// A value that several threads share.
template <typename T>
class Guarded {
 public:
  Guarded() = default;
  explicit Guarded(T value) : value_(std::move(value)) {}

  T Get() const {
    const std::lock_guard lock(mutex_);
    return value_;
  }

  // The old value is destroyed outside the lock.
  T Exchange(T value) {
    const std::lock_guard lock(mutex_);
    return std::exchange(value_, std::move(value));
  }

  auto Update(const auto& change) {
    const std::lock_guard lock(mutex_);
    return change(value_);
  }

 private:
  mutable std::mutex mutex_;
  T value_{};
};

}  // namespace redoubt
