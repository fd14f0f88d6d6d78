#include "applier/serving/local_audit.h"

#include <fmt/format.h>

#include "applier/serving/change_service.h"
#include "shared/base/outcome.h"
#include "shared/base/poll.h"

namespace redoubt {
namespace {

// Each write of the audit log costs three flushes, so commits are gathered for this long.
constexpr Duration kGathering = 50ms;

}  // namespace

LocalAudit::LocalAudit(const Workspace& work, const AuditOptions& options, RowCache& cache,
                       Suspicions& suspicions)
    : work_(work),
      cache_(cache),
      suspicions_(suspicions),
      audit_(work.store.fs(), options, work.options.name),
      task_(
          Lane::kRows, [this] { Step(); },
          [this](const Error& error) { work_.journal.SetProblem("audit", error.what()); }) {}

LocalAudit::~LocalAudit() {
  stopping_ = true;
  task_.Stop();
}

void LocalAudit::Open() {
  audit_.Rollback(nullptr);
  feed_.emplace(cache_, work_.store.RequireLog(),
                RowReader::Options{Detail::kAbridged, true, false, task_.WakerAfter(kGathering)},
                TableFilter(), audit_, [this] {
                  if (stopping_) throw Error(Fault::kCancelled, "the daemon is stopping");
                });
  flushes_ = feed_->log()->OnSettle(task_.WakerAfter(kGathering));
  if (audit_.cursor().position.lsa != Lsa()) {
    feed_->Resume(audit_.cursor(), {}, FeedFilter::Recall::kTrusted);
    if (audit_.NeedsExisting()) feed_->DescribeStart();
    return;
  }
  audit_.cursor().database_id = feed_->log()->settled().lineage->database_id;
  feed_->StartAtOldestState();
}

void LocalAudit::Step() {
  if (Now() < retry_at_ || (!feed_ && work_.store.Summarize().log.end.lsa == Lsa())) return;
  const Instant start = Now();
  try {
    if (!feed_) Open();
    const ChangeFeed::Pumped pumped = feed_->Pump();
    if (pumped == ChangeFeed::Pumped::kMore) task_.Wake();
    if (pumped == ChangeFeed::Pumped::kWaiting) task_.WakeAfter(kGathering);
    if (const Lsa position = audit_.cursor().position.lsa; position != stored_ && feed_->read_to() != Lsa()) {
      audit_.Flush();
      work_.store.Hold(kOwnAuditHold, position);
      stored_ = position;
    }
    written_to_.Exchange(feed_->log()->settled().lineage->Position(feed_->read_to()));
    SetProblem(audit_.Problem());
  } catch (const Error& error) {
    feed_.reset();
    stored_ = Lsa();
    written_to_.Exchange({});
    if (IsPassing(error)) return;
    if (error.fault() == Fault::kDamaged) suspicions_.Raise();
    retry_at_ = Now() + 1s + std::min<Duration>(4 * (Now() - start), 1min);
    SetProblem(fmt::format("the audit log has stopped: {}", error.what()));
  }
}

void LocalAudit::SetProblem(const std::string& problem) {
  problem_.Exchange(problem);
  work_.journal.SetProblem("audit", problem);
}

std::string LocalAudit::ObstacleToHaving(EpochLsa position) const {
  if (std::string problem = problem_.Get(); !problem.empty()) return problem;
  const EpochLsa written = written_to_.Get();
  if (written.epoch >= position.epoch && written.lsa >= position.lsa) return {};
  return fmt::format("the audit log does not have {} yet", ToString(position));
}

void LocalAudit::Finish() {
  const LogState log = work_.store.Summarize().log;
  task_.Wake();
  PollUntil(2s, [&] { return log.end.lsa == Lsa() || written_to_.Get().lsa >= log.commit.lsa; });
}

}  // namespace redoubt
