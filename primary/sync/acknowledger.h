#pragma once

#include <deque>

#include "primary/capture/capture.h"
#include "primary/sync/guard_host.h"
#include "shared/shipping/followers.h"

namespace redoubt {

// Lets guarded COMMITs return once this node and every awaited standby have flushed them. Thread-safe.
class Acknowledger : public CaptureObserver {
 public:
  // `check_files` throws if the files that are captured are no longer those that an application would open.
  Acknowledger(const Path& database, Duration timeout, std::shared_ptr<Log> log, Followers& followers,
               Callback check_files, ErrorHandler on_error, Waker on_progress);

  GuardHost& guard() { return guard_; }
  // Until the first call, and while given no list, nothing is acknowledged.
  // A standby counts only in the incarnation given. Nothing beyond `limit` is acknowledged.
  void Await(std::optional<std::vector<Member>> standbys, Lsa limit);
  bool HasWaiters() const;
  // All up to here is acknowledged, guarded or not. `on_progress` tells when that moves on.
  Lsa acknowledged() const { return acknowledged_; }

  std::uint64_t unguarded_commits() const { return unguarded_commits_; }
  Instant last_unguarded_commit() const { return last_unguarded_commit_; }

  void BeforeCapture() override { ticket_ = guard_.Tickets(); }
  void AfterCapture(Lsa last_commit, std::uint64_t commits) override;
  const Path& bell() const override { return guard_.path(); }

 private:
  void Release();

  GuardHost guard_;
  const std::shared_ptr<Log> log_;
  Followers& followers_;
  const Callback check_files_;
  const Waker on_progress_;
  std::atomic<Lsa> acknowledged_{};
  GuardHost::Ticket ticket_;  // The capturing thread's, like the next.
  std::uint64_t last_queued_ = 0;
  std::atomic<std::uint64_t> unguarded_commits_ = 0;
  std::atomic<Instant> last_unguarded_commit_ = Instant::min();

  mutable std::mutex mutex_;
  std::optional<std::vector<Member>> awaited_;
  Lsa limit_;
  std::deque<std::pair<GuardHost::Ticket, Lsa>> waiting_;

  Task task_;
  Subscription flushes_, acknowledgements_;
};

}  // namespace redoubt
