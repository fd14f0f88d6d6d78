#include "shared/upkeep/journal.h"

#include <absl/strings/ascii.h>

#include "redoubt/v1/admin.pb.h"
#include "shared/base/logging.h"
#include "shared/base/units.h"
#include "shared/base/version.h"

namespace redoubt {
namespace {

// A problem that only counts on is the same problem.
std::string WithoutDigits(std::string text) {
  std::erase_if(text, [](char each) { return absl::ascii_isdigit(each) || each == '.'; });
  return text;
}

void DescribeEvent(const Event& event, v1::Event& described) {
  described.set_time(FormatTime(event.time));
  described.set_kind(event.kind);
  described.set_text(event.text);
}

void DescribeSample(const Sample& sample, v1::Sample& described) {
  described.set_time(FormatTime(sample.start));
  described.set_seconds(Seconds(sample.span));
  described.set_unhealthy_seconds(Seconds(sample.unhealthy));
  described.set_commits(sample.commits);
  described.set_lag_seconds(Seconds(sample.lag));
  described.set_lag_bytes(sample.lag_bytes);
  described.set_wal_bytes(sample.wal_bytes);
  for (const auto& [name, lag] : sample.followers) {
    v1::Sample::Follower& follower = *described.add_followers();
    follower.set_node(name);
    follower.set_lag_seconds(Seconds(lag));
  }
  LagCounts counts;
  for (const auto& [bucket, commits] : sample.buckets) counts.AddToBucket(bucket, commits);
  const auto measured = static_cast<double>(counts.total());
  if (measured == 0) return;
  described.set_measured_commits(measured);
  described.set_median_seconds(Seconds(counts.Quantile(0.5)));
  described.set_p99_seconds(Seconds(counts.Quantile(0.99)));
  described.set_capture_seconds(Seconds(sample.stage_sums[kCaptureStage]) / measured);
  described.set_shipping_seconds(Seconds(sample.stage_sums[kShippingStage]) / measured);
  described.set_applying_seconds(Seconds(sample.stage_sums[kApplyingStage]) / measured);
}

}  // namespace

Journal::Binding::Binding(Journal& journal, FileSystem& fs, const Path& folder) : journal_(journal) {
  journal.chronicle_.Open(fs, folder);
  journal.chronicle_.Add({WallNow(), "start", fmt::format("redoubt {} started", kVersion)});
}

Journal::Binding::~Binding() {
  journal_.chronicle_.Add({WallNow(), "stop", "stopped"});
  journal_.chronicle_.Close();
}

Journal::Journal(std::string database)
    : database_(std::move(database)),
      meter_([this](const std::string& line) { Say(Level::kInfo, database_, line); }) {}

void Journal::Note(std::string_view kind, const std::string& text) {
  Say(Level::kInfo, database_, text);
  chronicle_.Add({WallNow(), std::string(kind), text});
}

void Journal::SetProblem(const std::string& subject, const std::string& text) {
  const std::lock_guard lock(mutex_);
  if (text.empty()) {
    problems_.erase(subject);
  } else if (const std::string before = std::exchange(problems_[subject], text); before != text) {
    Say(Level::kError, database_, text);
    if (noted_.empty()) troubled_since_ = Now();
    if (WithoutDigits(before) != WithoutDigits(text)) chronicle_.Add({WallNow(), "problem", noted_ = text});
  }
}

std::string Journal::Problems() const {
  const std::lock_guard lock(mutex_);
  std::string all;
  for (const auto& [subject, text] : problems_) all += (all.empty() ? "" : ". Also, ") + text;
  return all;
}

void Journal::Observe(const v1::DatabaseStatus& status) {
  TakeSample(status);
  WatchProblem(status.problem());
  WatchFollowers(status);
}

void Journal::TakeSample(const v1::DatabaseStatus& status) {
  // Nothing is known of a time in which the daemon was frozen.
  const Duration elapsed = Now() - observed_at_, span = elapsed > 5s ? 1s : elapsed;
  observed_at_ += elapsed;
  Sample sample{.start = WallNow() - span,
                .span = span,
                .unhealthy = status.healthy() ? Duration() : span,
                .lag = FromSeconds(status.lag_seconds()),
                .lag_bytes = static_cast<std::uint64_t>(status.lag_bytes()),
                .wal_bytes = static_cast<std::uint64_t>(status.storage().wal_bytes())};
  for (const v1::FollowerStatus& follower : status.followers()) {
    if (follower.role() == "consumer") continue;
    sample.followers[follower.node()] = FromSeconds(follower.lag_seconds());
    sample.DropBestFollowers();
  }
  // Each role counts from 0, and a table replica from its first day.
  const double before = commits_.value_or(status.commits());
  sample.commits = static_cast<std::uint64_t>(status.commits() - (before <= status.commits() ? before : 0));
  if (!status.role().empty()) commits_ = status.commits();

  if (const std::unique_ptr<StageCounts> counts = lags_.TakeNew()) {
    const LagCounts& whole = (*counts)[(*counts)[kAllStages].total() != 0 ? kAllStages : kCaptureStage];
    for (std::size_t bucket = 0; bucket < LagCounts::kBuckets; ++bucket) {
      if (whole.in(bucket) != 0) sample.buckets[bucket] = whole.in(bucket);
    }
    for (std::size_t stage = 0; stage < kAllStages; ++stage)
      sample.stage_sums[stage] = (*counts)[stage].sum();
  }
  chronicle_.Add(std::move(sample));
}

// A problem counts once it has been seen twice running, since every change of role passes through some.
void Journal::WatchProblem(const std::string& problem) {
  const std::string gist = WithoutDigits(problem);
  const bool lasts = std::exchange(observed_problem_, gist) == gist;
  const std::lock_guard lock(mutex_);
  if (gist == WithoutDigits(noted_) || (!problem.empty() && !lasts)) return;
  if (problem.empty() && !problems_.empty()) return;  // It began after this status was taken.
  if (noted_.empty()) troubled_since_ = Now() - 1s;
  noted_ = problem;
  if (problem.empty())
    return Note("healthy", fmt::format("healthy again, after {}", FormatDuration(Now() - troubled_since_)));
  Say(Level::kWarning, database_, problem);
  chronicle_.Add({WallNow() - 1s, "problem", problem});
}

// Consumers come and go as they please.
void Journal::WatchFollowers(const v1::DatabaseStatus& status) {
  std::map<std::string, Instant> present;
  for (const v1::FollowerStatus& follower : status.followers()) {
    if (follower.role() != "standby" && follower.role() != "replica") continue;
    const auto known = followers_.find(follower.node());
    if (known == followers_.end() && !follower.connected()) continue;
    Instant& lost = present[follower.node()] = known == followers_.end() ? Instant::max() : known->second;
    if (follower.connected() == (lost == Instant::max())) continue;
    const std::string who = fmt::format("the {} {}", follower.role(), follower.node());
    if (follower.connected()) {
      Note("follower-back", fmt::format("{} is back, after {}", who, FormatDuration(Now() - lost)));
    } else {
      const std::string text = who + " is out of contact";
      Say(Level::kWarning, database_, text);
      chronicle_.Add({WallNow(), "follower-lost", text});
    }
    lost = follower.connected() ? Instant::max() : Now();
  }
  followers_ = std::move(present);
}

std::string Journal::NoteLongReader(const LongReaderWatch::Finding& reader) {
  if (reader.is_new) Note("reader", reader.text);
  return reader.is_harmful ? reader.text : "";
}

void Journal::Describe(v1::DatabaseStatus& status) {
  for (const Event& event : chronicle_.LatestEvents()) DescribeEvent(event, *status.add_events());
  lags_.Describe(status);
}

void Journal::Recall(const v1::HistoryRequest& request, v1::NodeHistory& history) const {
  constexpr std::size_t kSamplesSent = 600, kEventsSent = 500;
  const auto moment = [](std::int64_t count) { return WallTime(Duration(std::max<std::int64_t>(count, 0))); };
  const WallTime from = moment(request.from_microseconds()), to = moment(request.to_microseconds());
  const Duration skew = request.now_microseconds() > 0 ? moment(request.now_microseconds()) - WallNow() : 0us;
  Chronicle::Past past = chronicle_.Read();
  if (std::chrono::abs(skew) > 5s) {
    for (Sample& sample : past.samples) sample.start += skew;
    for (Event& event : past.events) event.time += skew;
  }
  for (const Sample& sample : SamplesIn(std::move(past.samples), from, to, kSamplesSent))
    DescribeSample(sample, *history.add_samples());
  std::erase_if(past.events, [&](const Event& event) { return event.time < from || event.time > to; });
  for (const Event& event : std::span(past.events).last(std::min(past.events.size(), kEventsSent)))
    DescribeEvent(event, *history.add_events());
}

}  // namespace redoubt
