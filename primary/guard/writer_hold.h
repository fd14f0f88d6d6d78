// Lets the daemon hold up guarded writers, and no reader, while it checkpoints the end of the -wal. A writer
// waits just after its transaction, with no lock held, where SQLite alone would have it run the checkpoint.
//
// It is one word of the -shm, among the bytes that SQLite locks but never reads or writes, so it works
// without
// --sync too. The low bit says that a guarded connection has written. The others are 0, or the time at which
// the hold ends by itself, so that a dead daemon holds nobody.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <climits>

#include "shared/base/clock.h"

namespace redoubt::guard {

class WriterHold {
 public:
  static constexpr std::size_t kOffset = 124;
  static constexpr Duration kLongest = 4s;

  explicit WriterHold(std::uint32_t& word) : word_(word) {}

  // For the daemon.
  bool has_writers() const { return (Word().load() & kWritten) != 0; }
  void ForgetWriters() { Word() &= ~kWritten; }
  void Begin(Duration longest) {
    End();
    Word() |= std::max(Ticks(BootNow() + std::min(longest, kLongest)), kTicksPerMillisecond);
  }
  void End() {
    if ((Word().fetch_and(kWritten) & ~kWritten) != 0) ::syscall(SYS_futex, &word_, FUTEX_WAKE, INT_MAX);
  }

  // For a connection that has ended a write transaction.
  void WaitOut() {
    std::uint32_t seen = Word().load();
    if (seen == kWritten) return;
    seen = Word() |= kWritten;
    while (seen != kWritten && Word().load() == seen) {
      const std::uint32_t left = (seen & ~kWritten) - Ticks(BootNow());
      if (left == 0 || left > Ticks(kLongest)) {
        Word().compare_exchange_strong(seen, kWritten);
        return;
      }
      const long milliseconds = left / kTicksPerMillisecond;
      const timespec relative{milliseconds / 1000, milliseconds % 1000 * 1'000'000};
      ::syscall(SYS_futex, &word_, FUTEX_WAIT, seen, &relative);
    }
  }

 private:
  static constexpr std::uint32_t kWritten = 1, kTicksPerMillisecond = 2;

  // They wrap around.
  static std::uint32_t Ticks(Duration time) {
    return static_cast<std::uint32_t>(time / 1ms) * kTicksPerMillisecond;
  }
  std::atomic_ref<std::uint32_t> Word() const { return std::atomic_ref(word_); }

  std::uint32_t& word_;
};

}  // namespace redoubt::guard
