#pragma once

#include <atomic>

#include "shared/base/broadcast.h"

namespace redoubt {

// When a database is next inspected, and what brings that forward. It outlasts the roles. Thread-safe.
class Suspicions {
 public:
  // A daemon that is restarted daily is still inspected.
  explicit Suspicions(Duration every) : every_(every), due_(Now() + std::min<Duration>(every, 1h)) {}

  // Something has met damage.
  void Raise() {
    due_ = Instant::min();
    listeners_.Notify();
  }
  [[nodiscard]] Subscription OnRaise(Waker listener) { return listeners_.Subscribe(std::move(listener)); }
  bool raised() const { return due_.load() == Instant::min(); }

  Instant due() const { return due_; }
  void DueWithin(Duration delay) { due_ = std::min(due_.load(), Now() + delay); }
  // Returns whether damage was suspected.
  bool BeginInspection() { return due_.exchange(Now() + every_) == Instant::min(); }

  // Writes to a standby's file that were not its own. A check that finds the file sound clears those that
  // were counted before it began.
  void NoteForeignWrite() {
    ++foreign_writes_;
    Raise();
  }
  std::uint64_t foreign_writes() const { return foreign_writes_; }
  void Clear(std::uint64_t foreign_writes) { cleared_ = foreign_writes; }
  bool FileIsClear() const { return cleared_ == foreign_writes_; }

 private:
  const Duration every_;
  std::atomic<Instant> due_;
  std::atomic<std::uint64_t> foreign_writes_ = 0, cleared_ = 0;
  Broadcast listeners_;
};

}  // namespace redoubt
