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
      task_([this] { Step(); },
            [&site](const Error& error) { site.journal.SetProblem("audit", error.what()); }) {}

LocalAudit::~LocalAudit() {
  stopping_ = true;
  task_.Stop();
}

void LocalAudit::Open() {
  audit_.Rollback(nullptr);
  feed_.emplace(site_.store, site_.rebuilder(), TableFilter(), audit_, [this] {
    if (stopping_) throw Error(Fault::kCancelled, "the daemon is stopping");
  });
  flushes_ = feed_->log()->OnFlush(task_.WakerAfter(kGathering));
  if (audit_.cursor().database_id != 0) return feed_->Resume(audit_.cursor());
  audit_.cursor().database_id = feed_->log()->flushed().lineage->database_id;
  feed_->StartAtOldestState();
}

void LocalAudit::Step() {
  if (Now() < retry_at_ || (!feed_ && !site_.Self().has_log())) return;
  try {
    if (!feed_) Open();
    if (feed_->Pump()) task_.Wake();
    if (const Lsa position = audit_.cursor().position.lsa; position != stored_.load()) {
      audit_.Flush();
      site_.store.Hold(kOwnAuditHold, position);
      stored_ = position;
    }
    site_.journal.SetProblem("audit", "");
  } catch (const Error& error) {
    feed_.reset();
    stored_ = Lsa();
    if (error.fault() == Fault::kUnreachable || error.fault() == Fault::kCancelled) return;
    retry_at_ = Now() + 1s;
    site_.journal.SetProblem("audit", fmt::format("the audit log has stopped: {}", error.what()));
  }
}

void LocalAudit::Finish() {
  const Peer self = site_.Self();
  task_.Wake();
  PollUntil(2s, [&] { return !self.has_log() || stored_.load() >= self.log.commit.lsa; });
}

}  // namespace redoubt
