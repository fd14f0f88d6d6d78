#pragma once

#include <atomic>

#include "primary/capture/sightings.h"
#include "shared/base/progress.h"
#include "shared/log/log.h"

namespace redoubt {

// Writes all that a primary logs. For one thread at a time, which keeps transactions from interleaving.
class CommitLogger {
 public:
  CommitLogger(Log& log, std::string node, std::string address);

  // From now on, records have the times that these tell, and not that of their logging.
  void TimeBy(Sightings& sightings) { sightings_ = &sightings; }

  // Logs nothing if no byte changed.
  void LogTransaction(Transition& transition, CommitKind kind, const Progress& progress = {});
  // Takes the database as it is, with no changes that lead to it.
  void LogRebase(std::uint32_t page_size, const WalPosition& position, std::uint64_t checksum);
  // Aborts a transaction that a crash or the last primary left unfinished.
  void AbortUnfinished();
  // Starts a segment, with a commit that changes nothing. A snapshot of that one needs no earlier log.
  void SealSegment();
  void OpenEpoch(std::uint32_t number, std::uint64_t id);
  void LogHeartbeat(Beat beat, const std::string& successor = {});
  void LogMembership(const Membership& membership);

  const Commit& last_commit() const { return last_; }

  // Thread-safe.
  std::uint64_t commits() const { return commits_; }
  Lsa logged_to() const { return logged_to_; }  // It also moves inside a transaction.

 private:
  // For a captured commit, `end` is its place in the -wal.
  WallTime NextTime(const WalPosition* end = nullptr);
  void LogCommit(CommitKind kind, std::uint32_t page_size, const WalPosition& position,
                 std::uint64_t checksum, WallTime time);

  Log& log_;
  const std::string node_, address_;
  std::uint32_t epoch_;
  std::uint64_t epoch_id_;
  WallTime time_;
  Commit last_;
  Sightings* sightings_ = nullptr;
  std::atomic<std::uint64_t> commits_ = 0;
  std::atomic<Lsa> logged_to_{};
};

}  // namespace redoubt
