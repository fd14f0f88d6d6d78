#include "applier/redo/wal_trimmer.h"

#include "shared/base/units.h"

namespace redoubt {
namespace {

constexpr std::uint64_t kBytesBetweenRestarts = 4 * kMiB;
constexpr std::uint64_t kOverdueBytesMax = 12 * kMiB;  // From here on, redo waits for the disk.
constexpr FrameNumber kFramesWorthARound = 32;
constexpr int kRoundsMax = 4;
// A restart takes two generations of readers: those behind the last commit, and those at it.
constexpr std::uint64_t kPauseFromBytes = 16 * kMiB;
constexpr Duration kPauseForEachStep = 1s, kPauseMax = 5s;

}  // namespace

WalTrimmer::WalTrimmer(WalPublisher& publisher, Callback flush_log, Waker round_over, ErrorHandler on_error)
    : publisher_(publisher),
      flush_log_(std::move(flush_log)),
      round_over_(std::move(round_over)),
      on_error_(std::move(on_error)),
      due_at_bytes_(kBytesBetweenRestarts) {}

bool WalTrimmer::Tend(bool idle) {
  const bool overdue = publisher_.wal_bytes() >= due_at_bytes_ + kOverdueBytesMax;
  if (round_.valid()) {
    if (!overdue && round_.wait_for(0s) != std::future_status::ready) return false;
    round_.get();
  } else if (!idle && publisher_.wal_bytes() < due_at_bytes_) {
    return false;
  }
  if (!overdue && rounds_ < kRoundsMax && publisher_.frames_to_backfill() > kFramesWorthARound) {
    StartRound();
    return false;
  }
  Restart();
  return idle && publisher_.wal_bytes() == 0 && (!publisher_.has_wal_file() || publisher_.EmptyWal());
}

void WalTrimmer::Restart() {
  rounds_ = 0;
  flush_log_();
  if (publisher_.RestartWal()) stuck_at_.reset();
  // Behind a long reader it waits for as much WAL again, so that redo is seldom held up.
  const std::uint64_t bytes = publisher_.wal_bytes();
  due_at_bytes_ = bytes + kBytesBetweenRestarts;
  if (bytes < kPauseFromBytes || stuck_at_ == publisher_.backfilled()) return;
  pause_until_ = Now() + std::min<Duration>(kPauseForEachStep * (bytes / kPauseFromBytes), kPauseMax);
  round_over_();
}

bool WalTrimmer::AwaitsReaders() {
  if (pause_until_ == Instant()) return false;
  if (publisher_.RestartWal({})) {
    due_at_bytes_ = kBytesBetweenRestarts;
    stuck_at_.reset();
  } else if (Now() < pause_until_) {
    return true;
  } else {
    stuck_at_ = publisher_.backfilled();
  }
  pause_until_ = {};
  return false;
}

void WalTrimmer::StartRound() {
  ++rounds_;
  std::promise<void> done;
  round_ = done.get_future();
  Spawn(Lane::kDisk, [&publisher = publisher_, flush_log = flush_log_, done = std::move(done),
                      round_over = round_over_, on_error = on_error_] mutable {
    try {
      flush_log();
      publisher.Backfill();
      done.set_value();
    } catch (const std::exception& error) {
      on_error(Error(Fault::kFailed, error.what()));
      done.set_exception(std::current_exception());
    }
    round_over();
  });
}

void WalTrimmer::AwaitRound() {
  if (round_.valid()) round_.wait();
}

}  // namespace redoubt
