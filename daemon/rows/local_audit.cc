#include "daemon/rows/local_audit.h"

#include <fmt/format.h>

#include "shared/base/poll.h"

namespace redoubt {
namespace {

// Each write of the audit log costs three flushes, so commits are gathered for this long.
constexpr Duration kGathering = 50ms;

}  // namespace

LocalAudit::LocalAudit(Site& site)
    : site_(site),
      audit_(site.store.fs(), site.options.audit, site.options.name),
      task_(
          Lane::kRows, [this] { Step(); },
          [&site](const Error& error) { site.journal.SetProblem("audit", error.what()); }) {}

LocalAudit::~LocalAudit() {
  stopping_ = true;
  task_.Stop();
}

void LocalAudit::Open() {
  audit_.Rollback(nullptr);
  feed_.emplace(site_.changes.cache(), site_.store.RequireLog(),
                RowReader::Options{Detail::kAbridged, true, false, task_.WakerAfter(kGathering)},
                TableFilter(), audit_, [this] {
                  if (stopping_) throw Error(Fault::kCancelled, "the daemon is stopping");
                });
  flushes_ = feed_->log()->OnFlush(task_.WakerAfter(kGathering));
  if (audit_.cursor().position.lsa != Lsa()) {
    feed_->Resume(audit_.cursor(), {}, FeedFilter::Recall::kTrusted);
    if (audit_.NeedsExisting()) feed_->DescribeStart();
    return;
  }
  audit_.cursor().database_id = feed_->log()->flushed().lineage->database_id;
  feed_->StartAtOldestState();
}

void LocalAudit::Step() {
  if (Now() < retry_at_ || (!feed_ && !site_.Self().has_log())) return;
  const Instant start = Now();
  try {
    if (!feed_) Open();
    const ChangeFeed::Pumped pumped = feed_->Pump();
    if (pumped == ChangeFeed::Pumped::kMore) task_.Wake();
    if (pumped == ChangeFeed::Pumped::kWaiting) task_.WakeAfter(kGathering);
    if (const Lsa position = audit_.cursor().position.lsa; position != stored_ && feed_->read_to() != Lsa()) {
      audit_.Flush();
      site_.store.Hold(kOwnAuditHold, position);
      stored_ = position;
    }
    written_to_.Exchange(feed_->log()->flushed().lineage->Position(feed_->read_to()));
    SetProblem(audit_.Problem());
  } catch (const Error& error) {
    feed_.reset();
    stored_ = Lsa();
    written_to_.Exchange({});
    if (error.fault() == Fault::kUnreachable || error.fault() == Fault::kCancelled) return;
    if (error.fault() == Fault::kDamaged) site_.damage_found.Notify();
    retry_at_ = Now() + 1s + std::min<Duration>(4 * (Now() - start), 1min);
    SetProblem(fmt::format("the audit log has stopped: {}", error.what()));
  }
}

void LocalAudit::SetProblem(const std::string& problem) {
  problem_.Exchange(problem);
  site_.journal.SetProblem("audit", problem);
}

bool LocalAudit::Has(EpochLsa position) const {
  if (const std::string problem = problem_.Get(); !problem.empty()) throw Error(Fault::kUnreachable, problem);
  const EpochLsa written = written_to_.Get();
  return written.epoch >= position.epoch && written.lsa >= position.lsa;
}

void LocalAudit::Finish() {
  const Peer self = site_.Self();
  task_.Wake();
  PollUntil(2s, [&] { return !self.has_log() || written_to_.Get().lsa >= self.log.commit.lsa; });
}

}  // namespace redoubt
