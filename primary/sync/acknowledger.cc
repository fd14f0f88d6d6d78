#include "primary/sync/acknowledger.h"

#include <algorithm>

namespace redoubt {

Acknowledger::Acknowledger(const Path& database, Duration timeout, std::shared_ptr<Log> log,
                           Followers& followers, Callback check_files, ErrorHandler on_error,
                           Waker on_progress)
    : guard_(database, log->flushed().lineage->current().id, timeout),
      log_(std::move(log)),
      followers_(followers),
      check_files_(std::move(check_files)),
      on_progress_(std::move(on_progress)),
      task_(
          Lane::kPrompt, [this] { Release(); }, std::move(on_error)),
      flushes_(log_->OnFlush(task_.Runner())),
      acknowledgements_(followers.OnAcknowledgement(Waker(task_.Runner()))) {}

void Acknowledger::Await(std::optional<std::vector<Member>> standbys, Lsa limit) {
  {
    const std::lock_guard lock(mutex_);
    awaited_ = std::move(standbys);
    limit_ = limit;
  }
  task_.RunHere();
}

bool Acknowledger::HasWaiters() const {
  const std::lock_guard lock(mutex_);
  return !waiting_.empty();
}

void Acknowledger::AfterCapture(Lsa last_commit, std::uint64_t commits) {
  if (const std::uint64_t unguarded = guard_.CountUnguarded(ticket_, commits); unguarded > 0) {
    unguarded_commits_ += unguarded;
    last_unguarded_commit_ = Now();
  }
  if (ticket_.number == last_queued_) return;
  check_files_();  // Or the ticket may stand for a commit to some other file.
  last_queued_ = ticket_.number;
  {
    constexpr std::size_t kWaitingMax = 1024;  // Past this, the latest ticket stands for the one before too.
    const std::lock_guard lock(mutex_);
    if (waiting_.size() == kWaitingMax) waiting_.pop_back();
    waiting_.emplace_back(ticket_, last_commit);
  }
  // An earlier pass may have captured the commit, and then no flush is coming.
  if (commits == 0) task_.RunHere();
}

// It also runs on gRPC's thread, so it must not block.
void Acknowledger::Release() {
  const std::lock_guard lock(mutex_);
  if (!awaited_) return;
  Lsa safe = std::min(log_->flushed().end.lsa, limit_);
  const std::vector<Follower> followers = followers_.List();
  for (const Member& member : *awaited_) {
    const auto follower = std::ranges::find(followers, member.name, &Follower::name);
    if (follower == followers.end() || follower->incarnation != member.incarnation) return;
    safe = std::min(safe, follower->flushed);
  }
  std::optional<GuardHost::Ticket> released;
  for (; !waiting_.empty() && waiting_.front().second <= safe; waiting_.pop_front())
    released = waiting_.front().first;
  if (released) guard_.Acknowledge(*released);
  if (safe <= acknowledged_.load()) return;
  acknowledged_ = safe;
  on_progress_();
}

}  // namespace redoubt
