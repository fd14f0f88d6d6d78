#pragma once

#include <cstdint>
#include <deque>

#include "shared/base/units.h"

namespace redoubt {

// How much of a stream may be on its way. Whatever queues on a slow link holds up the keep-alives of every
// database behind it, and a peer that hears none hangs up. So the window grows only while answers come
// promptly. Positions count bytes. It reads no clock.
class SendWindow {
 public:
  explicit SendWindow(std::uint64_t position) : sent_(position), received_(position) {}

  // The most that the next message may carry; 0 while the window is full.
  std::size_t Room() const;
  // Returns whether the receiver should answer this message at once.
  bool NoteSent(std::uint64_t end, Instant now);
  void NoteReceived(std::uint64_t end, Instant now);

 private:
  static constexpr std::uint64_t kFirstBytes = 32 * kKiB;

  struct Probe {
    std::uint64_t end = 0, bytes = 0;
    Instant sent;
  };

  std::uint64_t sent_, received_, size_ = kFirstBytes;
  std::deque<Probe> probes_;
  Duration quickest_ = Duration::max();
  Instant probed_at_, shrunk_at_;
};

}  // namespace redoubt
