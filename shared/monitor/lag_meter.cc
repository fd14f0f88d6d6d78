#include "shared/monitor/lag_meter.h"

#include <algorithm>
#include <utility>

#include "redoubt/v1/admin.pb.h"

namespace redoubt {
namespace {

constexpr std::size_t kArrivalsMax = 8192;
constexpr std::array<const char*, kAllStages + 1> kStageNames = {"capture", "shipping", "applying", "total"};

}  // namespace

StageCounts& LagMeter::All() {
  if (!counts_) counts_ = std::make_unique<Counts>();
  has_new_ = true;
  return counts_->all;
}

void LagMeter::NoteCaptured(Duration lag, std::uint64_t commits) {
  const std::lock_guard lock(mutex_);
  All()[kCaptureStage].Count(lag, commits);
}

void LagMeter::NoteArrival(Lsa end, WallTime captured, WallTime arrived) {
  const std::lock_guard lock(mutex_);
  while (!arrivals_.empty() && arrivals_.back().end >= end) arrivals_.pop_back();  // After a rewind.
  // A delayed standby has hours of them. With fewer, some time goes to the wrong stage, and none is lost.
  if (arrivals_.size() == kArrivalsMax) {
    for (std::size_t at = 0; at < kArrivalsMax / 2; ++at) arrivals_[at] = arrivals_[2 * at + 1];
    arrivals_.resize(kArrivalsMax / 2);
  }
  arrivals_.push_back({end, captured, arrived});
}

void LagMeter::NoteShown(std::span<const TimedCommit> commits, WallTime now) {
  if (commits.empty()) return;
  const std::lock_guard lock(mutex_);
  StageCounts& all = All();
  for (const TimedCommit& commit : commits) {
    while (!arrivals_.empty() && arrivals_.front().end < commit.lsa) arrivals_.pop_front();
    const Arrival arrival = arrivals_.empty() ? Arrival() : arrivals_.front();
    const WallTime shown = std::max(now, commit.time);
    const WallTime arrived = std::clamp(arrival.arrived, commit.time, shown);
    const WallTime captured = std::clamp(arrival.captured, commit.time, arrived);
    all[kCaptureStage].Count(captured - commit.time);
    all[kShippingStage].Count(arrived - captured);
    all[kApplyingStage].Count(shown - arrived);
    all[kAllStages].Count(shown - commit.time);
  }
}

void LagMeter::Age() {
  if (Now() < counts_->aged_at + 30s) return;
  counts_->a_minute_ago = std::exchange(counts_->half_a_minute_ago, counts_->all);
  counts_->aged_at = Now();
}

std::unique_ptr<StageCounts> LagMeter::TakeNew() {
  const std::lock_guard lock(mutex_);
  if (counts_) Age();
  if (!std::exchange(has_new_, false)) return nullptr;
  auto fresh = std::make_unique<StageCounts>();
  for (std::size_t stage = 0; stage <= kAllStages; ++stage)
    (*fresh)[stage] = counts_->all[stage].Since(counts_->taken[stage]);
  counts_->taken = counts_->all;
  return fresh;
}

void LagMeter::Describe(v1::DatabaseStatus& status) {
  const std::lock_guard lock(mutex_);
  for (std::size_t stage = 0; counts_ && stage <= kAllStages; ++stage) {
    const LagCounts& all = counts_->all[stage];
    if (all.total() == 0) continue;
    const LagCounts recent = all.Since(counts_->a_minute_ago[stage]);
    v1::CommitLag& described = *status.add_commit_lag();
    described.set_stage(kStageNames[stage]);
    described.set_recent_commits(recent.total());
    described.set_median_seconds(Seconds(recent.Quantile(0.5)));
    described.set_p99_seconds(Seconds(recent.Quantile(0.99)));
    described.set_commits(all.total());
    described.set_sum_seconds(Seconds(all.sum()));
    for (const std::size_t bucket : LagCounts::kExported) described.add_buckets(all.UpTo(bucket));
  }
}

}  // namespace redoubt
