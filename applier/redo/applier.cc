#include "applier/redo/applier.h"

#include <thread>
#include <utility>
#include "shared/base/poll.h"

namespace redoubt {
namespace {

constexpr Duration kBatchTimeMax = 250ms;  // Readers see progress this often while it catches up.
constexpr Duration kIdleBeforeBackfill = 2s, kGatheringTime = 3ms, kReaderPoll = 2ms;

}  // namespace

Applier::Applier(std::shared_ptr<Log> log, WalPublisher& publisher, const Commit& shown,
                 ApplierOptions options)
    : log_(std::move(log)),
      publisher_(publisher),
      age_(std::move(options.age)),
      delay_(options.delay),
      singly_until_(options.singly_until),
      checksums_(options.checksums),
      on_shown_(std::move(options.on_shown)),
      pool_(publisher, options.workers, Direction::kRedo),
      reader_(log_->folder(), shown.lsa),
      state_{.commit = shown, .position = shown.lsa},
      dispatched_(shown.lsa),
      task_(
          Lane::kReplication, [this] { Step(); }, options.on_error),
      trimmer_(publisher, [this] { FlushLog(); }, task_.Waker(), std::move(options.on_error)) {
  publisher_.OfferReadMark();
  task_.Wake();
}

void Applier::ApplySoon() {
  const Duration early = last_batch_.load() + kGatheringTime - Now();
  early > Duration() ? task_.WakeAfter(early) : task_.Wake();
}

void Applier::SetDelay(Duration delay) {
  if (delay_.exchange(delay) != delay) task_.Wake();
}

void Applier::Stop() {
  stopping_ = true;
  task_.Stop();
  trimmer_.AwaitRound();
}

AppliedState Applier::state() const {
  const Lsa dispatched = dispatched_;  // First, so that no job slips between the two readings.
  const Lsa min_unapplied = std::min(dispatched, pool_.OldestJob());
  const std::lock_guard lock(state_mutex_);
  AppliedState state = state_;
  state.min_unapplied = std::max(min_unapplied, state.position);
  state.dispatched = dispatched;
  return state;
}

void Applier::Step() {
  while (scans_waiting_ > 0) std::this_thread::yield();  // A mutex alone would starve them.
  const std::lock_guard lock(database_mutex_);
  if (!urgent_ && trimmer_.AwaitsReaders()) return task_.WakeAfter(kReaderPoll);
  spent_ = true;
  const bool more = ApplyBatch();
  spent_ = false;
  TendWal();
  if (more) task_.Wake();
}

const Commit* Applier::NextDue(Lsa limit) {
  if (next_ == nullptr) next_ = reader_.Next(limit);
  if (next_ == nullptr) return nullptr;
  const Duration delay = delay_;
  if (const Duration early = delay > Duration() ? delay - age_(next_->lsa) : delay; early > Duration()) {
    task_.WakeAfter(early);
    return nullptr;
  }
  return std::exchange(next_, nullptr);
}

bool Applier::AwaitMoreLog(Lsa& limit, Instant deadline) {
  const Lsa before = limit;
  if (BytesBetween(before, expected_) < kMiB) return false;
  return PollUntil(deadline - Now(),
                   [&] { return (limit = log_->offered().end.lsa) > before || stopping_; }) &&
         !stopping_;
}

bool Applier::ApplyBatch() {
  Lsa limit = log_->offered().end.lsa;
  const Instant deadline = Now() + kBatchTimeMax;
  Commit last = state_.commit;
  std::uint64_t commits = 0;
  std::vector<TimedCommit> shown;
  bool more = false;
  while (!more) {
    const Commit* const commit = NextDue(limit);
    if (commit == nullptr && commits > 0 && next_ == nullptr && AwaitMoreLog(limit, deadline)) continue;
    if (commit == nullptr) break;
    if (commit->kind == CommitKind::kRebased && commits > 0) {  // Show all before it first.
      next_ = commit;
      more = true;
      break;
    }
    Dispatch(*commit, last);
    more = std::exchange(last, *commit).lsa <= singly_until_;
    ++commits;
    shown.push_back({last.lsa, last.time});
    more = more || pool_.Full() || (commits % 64 == 0 && Now() > deadline);
  }
  if (commits > 0) {
    pool_.Publish(last.page_count);
    publisher_.OfferReadMark();
    last_batch_ = Now();
    on_shown_(shown);
  }
  {
    const std::lock_guard lock(state_mutex_);
    state_.commit = last;
    state_.commits += commits;
    dispatched_ = state_.position =
        next_ == nullptr ? reader_.position() : std::max(last.lsa, state_.position);
  }
  applies_.Notify();
  return more;
}

void Applier::Dispatch(const Commit& commit, const Commit& previous) {
  if (commit.kind == CommitKind::kRebased) {
    throw Error(Fault::kNotKept,
                fmt::format("the primary started from a new snapshot at {}", ToString(commit.position())));
  }
  std::uint64_t checksum = previous.checksum;
  const auto dispatch = [&](const LoggedChange& change) {
    checksum ^= change.checksum_delta;
    pool_.Add(change, change.record);
    if (checksums_ != nullptr) AdvanceChecksum(*checksums_, change);
  };
  reader_.ForEachChange(dispatch, [&](Lsa record) {
    if (stopping_) throw Error(Fault::kCancelled, "redo was stopped");
    dispatched_ = record;
  });
  if (checksum != commit.checksum || commit.page_size != previous.page_size) {
    throw Error(Fault::kDamaged, fmt::format("the commit at {} does not follow from the one before",
                                             ToString(commit.position())));
  }
  if (checksums_ != nullptr) checksums_->resize(std::size_t{commit.page_count} + 1);
  dispatched_ = commit.lsa;
}

void Applier::TendWal() {
  const bool idle = Now() - last_batch_.load() >= kIdleBeforeBackfill;
  if (!trimmer_.Tend(idle)) task_.WakeAfter(idle ? 15 * kIdleBeforeBackfill : kIdleBeforeBackfill);
}

void Applier::ReadRun(std::size_t bytes, PageRun& run) {
  ++scans_waiting_;
  const std::lock_guard lock(database_mutex_);
  --scans_waiting_;
  if (spent_) throw Error(Fault::kCancelled, "redo has stopped");
  run.commit = state_.commit;
  publisher_.ReadPages(run.first, bytes, run.images);
}

}  // namespace redoubt
