// "<database>-guard": one page that the daemon and every guarded connection map. Where the file is absent,
// the guard does nothing. It never leaves the machine, so it is in the machine's byte order.
#pragma once

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <climits>
#include <cstdint>
#include <ctime>

#include "shared/base/clock.h"

namespace redoubt {

namespace guard {

inline constexpr const char* kSuffix = "-guard";
// Once the guard has reached a connection, its process has a mapping of this name, which the daemon can see.
inline constexpr const char* kBadge = "redoubt-guarded";
// A guard refuses writes beside a file of another version, and a daemon replaces such a file.
inline constexpr std::uint64_t kMagic = 0x3264726175676472;  // "rdguard2"
inline constexpr off_t kFileBytes = 4096;
// A connection writes this byte to wake the daemon, since inotify does not see stores to a mapping.
inline constexpr off_t kDoorbellByte = kFileBytes - 1;
// The daemon locks the first byte to keep other daemons out, resets the page, then locks the second to
// show that it lives. So what a killed daemon left in the page is never believed.
inline constexpr off_t kOwnerByte = 0, kAliveByte = 1;

enum class Mode : std::uint32_t {
  kRefusing,
  kPaused,
  kAllowing,
};

struct Page {
  std::uint64_t magic;

  // Written by the daemon.
  std::atomic<std::uint64_t> run;  // A transaction may commit only in the run that admitted it.
  // Runs share a tenure for as long as this node stays the primary, so that no commit is undone. A ticket is
  // good throughout the tenure that admitted its transaction, and in no other.
  std::atomic<std::uint64_t> tenure;
  std::atomic<std::uint64_t> epoch;  // The id of the tenure's latest epoch; 0 once the tenure is over.
  std::atomic<Mode> mode;
  std::atomic<std::uint32_t> changes;  // The futex on which connections wait.
  std::atomic<BootTime> expiry;
  std::atomic<std::chrono::microseconds> begin_timeout, commit_timeout;  // The latter is zero for none.
  std::atomic<std::uint64_t> acknowledged;

  // Written by connections.
  std::atomic<std::uint64_t> tickets;
  // Commit frames that guarded connections have set out to write, and how many of those will not become
  // visible later than now. Only the holder of SQLite's write lock changes these.
  std::atomic<std::uint64_t> commits_begun, commits_ended;

  void Announce() {
    ++changes;
    ::syscall(SYS_futex, &changes, FUTEX_WAKE, INT_MAX);
  }

  // Returns early if `changes` is no longer `seen`. `limit` is under a second.
  void AwaitChange(std::uint32_t seen, std::chrono::nanoseconds limit) {
    const timespec relative{0, limit.count()};
    ::syscall(SYS_futex, &changes, FUTEX_WAIT, seen, &relative);
  }
};
static_assert(sizeof(Page) <= kDoorbellByte && std::atomic<BootTime>::is_always_lock_free);

inline struct flock LockOn(off_t byte) {
  return {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
}

}  // namespace guard
}  // namespace redoubt
