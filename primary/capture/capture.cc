#include "primary/capture/capture.h"

#include <sys/prctl.h>

#include <algorithm>
#include <thread>
#include <utility>

#include <absl/cleanup/cleanup.h>

#include "shared/base/logging.h"
#include "shared/sqlite/wal_repair.h"
#include "shared/store/resting_checksums.h"

namespace redoubt {
namespace {

// From this rate on, commits are taken in batches: each wake and flush would cost the writer too much.
constexpr std::uint64_t kBusyCommitsPerSecond = 1500;
constexpr Duration kRateWindow = 20ms, kBusyPoll = 5ms;
constexpr Duration kFileCheckInterval = 5ms;
constexpr std::uint64_t kSliceBytes = 4 * kMiB;
constexpr Duration kShortTransaction = 2ms, kLongTransactionPollMax = 10ms;

// No event tells of a commit, so this sleeps until one is `likely`, and then looks at the index every few
// microseconds, for a moment.
void AwaitCommit(const WalIndex& index, const std::optional<WalIndexHeader>& seen, Instant likely) {
  ::prctl(PR_SET_TIMERSLACK, 1);  // The usual 50 µs would be added to each nap.
  const absl::Cleanup restore = [] { ::prctl(PR_SET_TIMERSLACK, 0); };
  for (const Instant end = std::max(Now(), likely) + 500us; index.ReadHeader() == seen && Now() < end;)
    std::this_thread::sleep_until(std::max(Now() + 20us, likely));
}

}  // namespace

Capture::Capture(DatabaseFile& database, std::shared_ptr<Log> log, std::unique_ptr<CommitLogger> logger,
                 const FileTrust& trust, LagMeter& lags, ErrorHandler on_error, Waker on_pass)
    : database_(database),
      log_(std::move(log)),
      trust_(trust),
      on_error_(std::move(on_error)),
      on_pass_(std::move(on_pass)),
      sightings_(database.index(), lags),
      logger_(std::move(logger)),
      repose_(database, *log_, trust),
      flusher_(
          Lane::kDisk, [this] { FlushLog(); }, on_error_),
      task_(
          Lane::kReplication, [this] { Step(); }, on_error_),
      backfill_(database, {.capture = [this] { CaptureToEnd(); },
                           .capture_slice = [this] { CaptureSlice(); },
                           .serve_waiting_commits = [this] { ServeWaitingCommits(); },
                           .flush_log = [this] { FlushLog(); },
                           .wake = task_.Waker(),
                           .on_error = on_error_,
                           .before_round = [this] { repose_.Disturb(); },
                           .offer_log = [this] { OfferLog(); }}) {}

Capture::~Capture() {
  try {
    WalTail* const tail = Halt();
    if (!database_.HasItsOwnWal()) return;
    tail != nullptr ? backfill_.MendBeforeLeaving(*tail) : MendWholeWal(database_, {});
  } catch (const std::exception& error) {
    Say(Level::kError, database_.path().stem().native(), error.what());
  }
}

void Capture::SetFence(WalPublisher& publisher, bool fenced) {
  Guarded([&] {
    CaptureToEnd();
    MendIndex(database_, database_.ReadHeader());  // Or recovery would stop short of the fence.
    publisher.RereadHeader();
    publisher.SetFence(fenced);
    // That was no commit of the application's, and none can come between while the publisher has the lock.
    const absl::Cleanup observe = [this, observer = std::exchange(observer_, nullptr)] {
      observer_ = observer;
    };
    CaptureToEnd();
  });
}

void Capture::Start(WalTail tail, Instant absent_since, Lsa merged) {
  sightings_.NoteAbsence(absent_since, merged);
  if (const WalPosition& at = tail.position(); at.frame != 0) sightings_.EndPass(at, false);
  tail_.emplace(std::move(tail));
  logger_->TimeBy(sightings_);
  last_beat_ = last_commit_time_ = Now();
  repose_.Tend(*tail_, false);
  task_.Wake();
}

void Capture::FlushLog() {
  log_->Flush(&database_.wal());
  sightings_.NoteShippable(log_->offered().end.lsa);
}

void Capture::OfferLog() {
  if (!std::exchange(unflushed_, false)) return;
  // The senders run on this thread. They come first, unless a COMMIT waits for the flush.
  if (observer_ != nullptr) flusher_.Wake();
  log_->Offer();
  if (observer_ == nullptr) flusher_.Wake();
  sightings_.NoteShippable(log_->offered().end.lsa);
}

// A failure may leave half a transaction behind, so the first one is final, whoever meets it.
void Capture::Guarded(const Callback& work) {
  ++callers_waiting_;
  const std::lock_guard lock(mutex_);
  --callers_waiting_;
  if (ended_) throw Error(*ended_);
  try {
    work();
  } catch (const DamagedFile& damage) {
    ended_ = damage;
    on_error_(damage);
    // With its -wal or -shm gone, ours is not what the application sees, and the next recovery judges that.
    if (database_.HasItsOwnWal()) trust_.NoteDamage(damage.finding());
    throw;
  } catch (const Error& error) {
    ended_ = error;
    on_error_(error);
    throw;
  } catch (const std::exception& error) {
    ended_ = Error(Fault::kFailed, error.what());
    on_error_(*ended_);
    throw Error(*ended_);
  }
}

// In slices, a backlog is shipped as it is captured. An observer must see each pass reach the end.
bool Capture::CaptureSlice() { return CaptureUpTo(observer_ != nullptr ? UINT64_MAX : kSliceBytes); }

bool Capture::CaptureUpTo(std::uint64_t enough_bytes) {
  if (observer_ != nullptr) observer_->BeforeCapture();
  sightings_.BeginPass();
  const std::uint64_t pass = ++passes_begun_;
  const WalIndexHeader header = database_.ReadHeader();
  if (header.last_frame != tail_->position().frame || Now() >= next_file_check_) CheckIfTouched();
  const std::uint64_t commits = tail_->Advance(
      header, [&](Transition& transition) { logger_->LogTransaction(transition, CommitKind::kCaptured); },
      enough_bytes);
  if (commits > 0) {
    commits_ += commits;
    unflushed_ = true;
    last_commit_time_ = Now();
  }
  if (observer_ != nullptr) observer_->AfterCapture(logger_->last_commit().lsa, commits);
  const bool whole = tail_->position().frame == header.last_frame;
  sightings_.EndPass(tail_->position(), whole);
  if (!whole) return false;
  last_pass_.Exchange({pass, header, logger_->last_commit().lsa});
  on_pass_();
  return true;
}

void Capture::Look(Glimpse& glimpse) {
  const bool is_new = glimpse.pass == 0;
  if (is_new) {
    glimpse.header = database_.index().ReadHeader();
    glimpse.pass = passes_begun_ + 1;
  }
  const Pass last = last_pass_.Get();
  if (last.number >= glimpse.pass || (last.number != 0 && glimpse.header == last.header)) {
    glimpse.commit = last.commit;
  } else if (is_new) {
    task_.Wake();
  }
}

// A commit that was made on top of other content must not be logged, whichever pages it changed.
void Capture::CheckIfTouched() {
  database_.CheckNotReplaced();
  while (database_.writes().TakeSuspicion()) {
    tail_->CheckAllPages([&] {
      if (halting_) throw Error(Fault::kCancelled, "capture has stopped");
    });
    // The checksums do not show the fence. Recovery lifts it.
    if (tail_->IsFenced())
      throw Error(Fault::kFailed,
                  fmt::format("{} was overwritten with a standby's file", database_.path().native()));
    repose_.Disturb();
  }
  next_file_check_ = Now() + kFileCheckInterval;
}

void Capture::ServeWaitingCommits() {
  if (ended_ || observer_ == nullptr) return;
  CaptureToEnd();
  OfferLog();
}

Duration Capture::BeatIfDue() {
  const Instant now = Now();
  const Instant due =
      last_beat_ + std::clamp(last_beat_ - last_commit_time_, kBeatInterval, kIdleBeatInterval);
  if (now < due) return due - now;
  logger_->LogHeartbeat(Beat::kAlive);
  unflushed_ = true;
  last_beat_ = now;
  return kBeatInterval;
}

void Capture::Step() {
  while (callers_waiting_ > 0) std::this_thread::yield();  // A mutex alone would starve them.
  // Before the header is read: a commit shows there only after its last write, so no event follows it.
  const bool writer_active = database_.index().Holder(WalLock::kWrite).has_value();
  const std::optional<WalIndexHeader> seen = database_.index().ReadHeader();
  Duration due{};
  bool behind = false;
  Guarded([&] {
    behind = !CaptureSlice();
    due = BeatIfDue();
    OfferLog();
    due = std::min(due, backfill_.Tend(*tail_));
    if (!backfill_.in_round()) due = std::min(due, repose_.Tend(*tail_, backfill_.IsSpent(*tail_)));
    OfferLog();
  });
  if (behind) task_.Wake();
  Schedule(writer_active, seen, due);
}

void Capture::Schedule(bool writer_active, const std::optional<WalIndexHeader>& seen, Duration due) {
  const Instant now = Now();
  if (now - window_start_ >= kRateWindow) {
    busy_ = static_cast<double>(commits_ - window_start_commits_) >=
            kBusyCommitsPerSecond * Seconds(now - window_start_);
    window_start_ = now;
    window_start_commits_ = commits_;
  }
  const std::uint64_t commits = commits_;
  const bool captured = std::exchange(last_step_commits_, commits) != commits;
  if (!writer_active || captured) writer_active_since_ = Instant::max();
  if (writer_active) writer_active_since_ = std::min(writer_active_since_, now);
  const Duration transaction_age = writer_active ? now - writer_active_since_ : Duration();

  if (busy_ || transaction_age >= kShortTransaction) {
    wal_watch_.reset();
    task_.WakeAfter(busy_ ? kBusyPoll : std::min(transaction_age / 8, kLongTransactionPollMax));
  } else if (!wal_watch_) {
    database_.CheckStillInPlace();
    wal_watch_.emplace(database_.wal().path(), task_.Waker());
    task_.Wake();  // For what was written just before the watch began.
  } else if (writer_active) {
    if (!captured) {
      AwaitCommit(database_.index(), seen, writer_active_since_ + usual_wait_ * 7 / 8);
      // It falls at once, and rises slowly, so that one slow flush does not delay the next commit.
      if (database_.index().ReadHeader() != seen)
        usual_wait_ = std::min<Duration>(Now() - writer_active_since_ - 20us, usual_wait_ + 20us);
    }
    task_.Wake();
  } else {
    task_.WakeAfter(due);
  }
}

Commit Capture::CatchUp() {
  Commit last;
  Write([&](CommitLogger& logger) { last = logger.last_commit(); });
  return last;
}

void Capture::Write(const std::function<void(CommitLogger&)>& write) {
  Guarded([&] {
    CaptureToEnd();
    write(*logger_);
  });
  FlushLog();
}

void Capture::WriteLast(const std::function<void(CommitLogger&)>& write) {
  task_.Stop();
  Write([&](CommitLogger& logger) {
    write(logger);
    ended_ = Error(Fault::kUnreachable, "this node is no longer the primary");
  });
}

WalTail* Capture::Halt() {
  halting_ = true;
  task_.Stop();
  const std::lock_guard lock(mutex_);
  if (!ended_) ended_ = Error(Fault::kCancelled, "capture has stopped");
  return tail_ ? &*tail_ : nullptr;
}

void Capture::Rest(const DataFolder& folder) {
  task_.Stop();
  Guarded([&] {
    CheckIfTouched();
    CaptureToEnd();
    backfill_.Finish(*tail_);
    if (backfill_.in_round()) return;
    const bool spent = backfill_.IsSpent(*tail_);
    repose_.Finish(*tail_, spent);
    if (spent && database_.writes().TrustedStamp())
      SaveRestingChecksums(folder, database_.file(), tail_->checksums());
  });
}

void Capture::Observe(CaptureObserver* observer) {
  {
    const std::lock_guard lock(mutex_);
    observer_ = observer;
    bell_watch_.reset();
    if (observer != nullptr) bell_watch_.emplace(observer->bell(), task_.Waker());
  }
  task_.Wake();
}

void Capture::CheckFiles() {
  try {
    database_.CheckStillInPlace();
  } catch (const Error&) {
    CatchUp();  // What was committed before a file was deleted can still be read.
    throw;
  }
  if (!database_.writes().TrustedStamp()) task_.Wake();
}

bool Capture::IsFenced() {
  bool fenced = false;
  Guarded([&] {
    CaptureToEnd();
    fenced = tail_->IsFenced();
  });
  task_.Wake();
  return fenced;
}

void Capture::ReadRun(std::size_t bytes, PageRun& run) {
  Guarded([&] {
    run.commit = logger_->last_commit();
    tail_->ReadPages(run.first, bytes, run.images);
  });
}

}  // namespace redoubt
