#pragma once

#include "primary/capture/backfill.h"
#include "primary/capture/commit_logger.h"
#include "primary/capture/repose.h"
#include "shared/base/guarded.h"
#include "shared/fs/file_watch.h"
#include "shared/log/glimpse.h"
#include "shared/snapshot/scan.h"
#include "shared/sqlite/wal_publisher.h"

namespace redoubt {

// Sees each pass over the WAL, on the capturing thread.
class CaptureObserver {
 public:
  virtual ~CaptureObserver() = default;
  virtual void BeforeCapture() = 0;
  // All that was committed before BeforeCapture is in the log by `last_commit`, though not yet flushed.
  virtual void AfterCapture(Lsa last_commit, std::uint64_t commits) = 0;
  // A write to this file means that a commit is waiting.
  virtual const Path& bell() const = 0;
};

// Turns the application's commits into log, as they come. From its construction on, the database file stays
// as it is. Damage that it meets ends it, and is noted in `trust`. Thread-safe.
class Capture : public LiveDatabase {
 public:
  Capture(DatabaseFile& database, std::shared_ptr<Log> log, std::unique_ptr<CommitLogger> logger,
          const FileTrust& trust, LagMeter& lags, ErrorHandler on_error, Waker on_pass = {});
  ~Capture() override;

  // The log's last commit must be the database at `tail`, which has its checksums.
  // No daemon has captured since `absent_since`, and `merged` is the commit that recovery made of that, if
  // any.
  void Start(WalTail tail, Instant absent_since, Lsa merged);
  // Captures and flushes all that is committed by now, and returns the last commit.
  Commit CatchUp();
  // Catches up, lets `write` log more, and flushes that too.
  void Write(const std::function<void(CommitLogger&)>& write);
  // Catches up, lets `write` log the last records, and logs nothing ever after.
  void WriteLast(const std::function<void(CommitLogger&)>& write);
  // Before a clean stop: leaves the database file whole and its -wal empty, if no reader is in the way.
  // Afterwards it captures only when asked.
  void Rest(const DataFolder& folder);
  // `observer` must live until it is replaced, or this is destroyed.
  void Observe(CaptureObserver* observer);
  // Throws if the database's files were deleted or replaced, and has them checked if they were touched.
  void CheckFiles();
  bool IsFenced();
  void SetFence(WalPublisher& publisher, bool fenced);

  // As in Role. `on_pass` tells when to look again. These two never wait.
  void Look(Glimpse& glimpse);
  Lsa last_captured() const { return last_pass_.Get().commit; }

  std::uint64_t logged_commits() const { return logger_->commits(); }
  Lsa logged_to() const { return logger_->logged_to(); }
  // The age of the oldest commit that followers cannot have yet.
  Duration Backlog(Lsa offered) {
    sightings_.NoteShippable(offered);  // A sender asks while the offer is still being made.
    return sightings_.Backlog();
  }
  std::pair<Lsa, Instant> LastLate() const { return sightings_.LastLate(); }
  // Ends all capture, and gives the place of the last commit logged. The database file still stays as it is.
  WalTail* Halt();

  // For recovery, before Start or after Halt.
  CommitLogger& logger() { return *logger_; }
  // Before Start, and before the database at `tail` is logged.
  void MendWalBehind(WalTail& tail) { backfill_.MendBehind(tail); }

  void ReadRun(std::size_t bytes, PageRun& run) override;
  void FlushLog() override;

 private:
  // One that reached the end of the -wal.
  struct Pass {
    std::uint64_t number = 0;
    WalIndexHeader header{};
    Lsa commit;
  };

  void Guarded(const Callback& work);
  void Step();
  // These two tell whether they reached the end.
  bool CaptureUpTo(std::uint64_t enough_bytes);
  bool CaptureSlice();
  void CaptureToEnd() { CaptureUpTo(UINT64_MAX); }
  void CheckIfTouched();
  // Ships what is captured, while another thread flushes it.
  void OfferLog();
  void ServeWaitingCommits();
  Duration BeatIfDue();
  void Schedule(bool writer_active, const std::optional<WalIndexHeader>& seen, Duration due);

  DatabaseFile& database_;
  const std::shared_ptr<Log> log_;
  const FileTrust trust_;
  const ErrorHandler on_error_;
  const Waker on_pass_;
  std::atomic<std::uint64_t> commits_ = 0, passes_begun_ = 0;
  redoubt::Guarded<Pass> last_pass_;
  std::atomic<int> callers_waiting_ = 0;
  std::atomic<bool> halting_ = false;

  Sightings sightings_;

  std::mutex mutex_;
  std::unique_ptr<CommitLogger> logger_;
  std::optional<WalTail> tail_;
  Repose repose_;
  std::optional<Error> ended_;  // Set once nothing more may be logged.
  CaptureObserver* observer_ = nullptr;
  std::optional<FileWatch> bell_watch_;
  bool unflushed_ = false;
  Instant next_file_check_, last_beat_, last_commit_time_;

  // The step's own.
  std::optional<FileWatch> wal_watch_;
  Instant window_start_, writer_active_since_ = Instant::max();
  Duration usual_wait_{};  // From the first sign of a transaction to its commit.
  std::uint64_t window_start_commits_ = 0, last_step_commits_ = 0;
  bool busy_ = false;

  Task flusher_, task_;
  Backfill backfill_;
};

}  // namespace redoubt
