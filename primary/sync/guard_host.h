#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "primary/guard/guard_file.h"
#include "shared/base/clock.h"
#include "shared/fs/posix_file.h"

namespace redoubt {

// The daemon's side of the guard, for one run of one primary. Thread-safe.
//
// On each IN_MODIFY of path(): read Tickets(), THEN capture to the end of the WAL, and once the in-sync set
// has flushed the log that far, Acknowledge(). Do so even if the capture found nothing.
class GuardHost {
 public:
  // Stands for every guarded COMMIT that was waiting when it was read.
  struct Ticket {
    std::uint64_t number = 0;
    std::uint64_t commits_ended = 0;
  };

  // Creates or takes over the guard file, refusing writes. Commits that an earlier run left waiting are
  // taken over too if it led the epoch with this id, and otherwise fail.
  //
  // `timeout` bounds each wait of the application. If it is zero, only the wait to begin has a bound.
  GuardHost(const Path& database, std::uint64_t epoch, Duration timeout);
  GuardHost(const GuardHost&) = delete;
  GuardHost& operator=(const GuardHost&) = delete;
  // The file stays, and refuses writes. Commits not yet acknowledged wait for the next run.
  ~GuardHost();

  // Switches the guard off. No host may exist.
  static void Remove(const Path& database);

  // Fails the commits that are waiting. Call it when this node can no longer acknowledge them, and before
  // anything may undo them. No host may exist.
  static void Abandon(const Path& database);

  // The primary has followed its own epoch with another, which undoes nothing.
  void ContinueIn(std::uint64_t epoch);

  void Allow(BootTime expiry = BootTime::max());
  // New transactions wait, up to the timeout, for Allow or Refuse. A running one may still commit.
  void Pause();
  // New and running transactions fail. Those that have committed go on waiting for Acknowledge.
  void Refuse();

  // A commit takes its ticket before it lets go of SQLite's write lock.
  Ticket Tickets() const;
  // An earlier ticket than the last is ignored.
  void Acknowledge(Ticket ticket);

  // How many of the `captured` commits certainly came from unguarded connections. Call it after every
  // capture that reached the end of the WAL, with the ticket read before it, and the number of the
  // application's commits (not the daemon's own) since the last call. The first call only sets the baseline.
  std::uint64_t CountUnguarded(Ticket before, std::uint64_t captured);

  const Path& path() const { return file_->path(); }

 private:
  void SetMode(guard::Mode mode);

  std::unique_ptr<PosixFile> file_;
  std::shared_ptr<guard::Page> page_;
  std::mutex mutex_;
  std::optional<std::uint64_t> commits_matched_;  // Guarded commits that a capture has accounted for.
};

}  // namespace redoubt
