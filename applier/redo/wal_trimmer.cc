#include "applier/redo/wal_trimmer.h"

#include "shared/base/units.h"

namespace redoubt {
namespace {

constexpr std::uint64_t kBytesBetweenRestarts = 4 * kMiB;
constexpr std::uint64_t kOverdueBytesMax = 12 * kMiB;  // From here on, redo waits for the disk.
constexpr FrameNumber kFramesWorthARound = 32;
constexpr int kRoundsMax = 4;

}  // namespace

WalTrimmer::WalTrimmer(WalPublisher& publisher, Callback round_over, ErrorHandler on_error)
    : publisher_(publisher),
      round_over_(std::move(round_over)),
      on_error_(std::move(on_error)),
      due_at_bytes_(kBytesBetweenRestarts) {}

void WalTrimmer::Tend(bool idle) {
  const bool overdue = publisher_.wal_bytes() >= due_at_bytes_ + kOverdueBytesMax;
  if (round_.valid()) {
    if (!overdue && round_.wait_for(0s) != std::future_status::ready) return;
    round_.get();
  } else if (!idle && publisher_.wal_bytes() < due_at_bytes_) {
    return;
  }
  if (!overdue && rounds_ < kRoundsMax && publisher_.frames_to_backfill() > kFramesWorthARound)
    return StartRound();
  rounds_ = 0;
  publisher_.RestartWal();
  // Behind a long reader it waits for as much WAL again, so that redo is seldom held up.
  due_at_bytes_ = publisher_.wal_bytes() + kBytesBetweenRestarts;
}

void WalTrimmer::StartRound() {
  ++rounds_;
  const auto done = std::make_shared<std::promise<void>>();
  round_ = done->get_future();
  Spawn([&publisher = publisher_, done, round_over = round_over_, on_error = on_error_] {
    try {
      publisher.Backfill();
      done->set_value();
    } catch (const std::exception& error) {
      on_error(Error(Fault::kFailed, error.what()));
      done->set_exception(std::current_exception());
    }
    round_over();
  });
}

void WalTrimmer::AwaitRound() {
  if (round_.valid()) round_.wait();
}

}  // namespace redoubt
