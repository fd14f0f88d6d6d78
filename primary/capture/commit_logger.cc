#include "primary/capture/commit_logger.h"

#include "shared/log/moments.h"
#include "shared/log/page_change.h"

namespace redoubt {
namespace {

constexpr std::size_t kPageRecordBytes = 128 * kKiB;

}  // namespace

CommitLogger::CommitLogger(Log& log, std::string node, std::string address)
    : log_(log), node_(std::move(node)), address_(std::move(address)) {
  const LogState state = log.appended();
  epoch_ = state.lineage->current().number;
  epoch_id_ = state.lineage->current().id;
  time_ = state.time;
  last_ = state.commit;
}

WallTime CommitLogger::NextTime(const WalPosition* end) {
  const WallTime clock = sightings_ == nullptr ? WallNow()
                         : end != nullptr      ? sightings_->TimeOf(*end)
                                               : sightings_->TimeOfGap();
  time_ = NextLogTime(time_, clock);
  // Commits that were seen together still get a time each, so that any of them can be named by it.
  if (end != nullptr && time_ == last_.time) time_ += 1us;
  return time_;
}

void CommitLogger::LogTransaction(Transition& transition, CommitKind kind, const Progress& progress) {
  const std::uint32_t page_size = transition.after.page_size();
  const PageNumber pages_in_both = std::min(transition.before.page_count(), transition.after.page_count());
  std::uint64_t checksum = last_.checksum;
  std::string payload;
  bool changed = false;
  for (std::size_t at = 0; at < transition.pages.size(); ++at) {
    const PageNumber page = transition.pages[at];
    const PageImage before = transition.before.Read(page), after = transition.after.Read(page);
    if (page <= pages_in_both && *before == *after) continue;
    changed = true;
    checksum ^= PutPageChange(payload, page, *before, *after);
    if (payload.size() < kPageRecordBytes) continue;
    logged_to_ = log_.Append(RecordType::kPageChange, payload);
    payload.clear();
    if (progress) progress("logging changed pages", at * page_size, transition.pages.size() * page_size);
  }
  if (!changed) return;
  if (!payload.empty()) log_.Append(RecordType::kPageChange, payload);
  LogCommit(kind, page_size, transition.end, checksum, NextTime(&transition.end));
  if (sightings_ != nullptr) sightings_->NoteLogged(last_.lsa);
}

void CommitLogger::LogRebase(std::uint32_t page_size, const WalPosition& position, std::uint64_t checksum) {
  LogCommit(CommitKind::kRebased, page_size, position, checksum, NextTime());
}

void CommitLogger::LogCommit(CommitKind kind, std::uint32_t page_size, const WalPosition& position,
                             std::uint64_t checksum, WallTime time) {
  Commit commit{.epoch = epoch_,
                .kind = kind,
                .time = time,
                .page_size = page_size,
                .page_count = position.page_count,
                .checksum = checksum,
                .wal_salts = position.salts,
                .wal_frame = position.frame};
  std::string payload;
  PutCommit(payload, commit);
  commit.lsa = log_.Append(RecordType::kCommit, payload);
  last_ = commit;
  ++commits_;
}

void CommitLogger::AbortUnfinished() {
  if (log_.appended().in_transaction) log_.Append(RecordType::kAbort, "");
}

void CommitLogger::SealSegment() {
  log_.Seal();
  LogCommit(CommitKind::kCaptured, last_.page_size,
            {.salts = last_.wal_salts, .frame = last_.wal_frame, .page_count = last_.page_count},
            last_.checksum, NextTime());
}

void CommitLogger::OpenEpoch(std::uint32_t number, std::uint64_t id) {
  epoch_ = number;
  epoch_id_ = id;
  LogHeartbeat(Beat::kOpen);
  AbortUnfinished();
}

void CommitLogger::LogHeartbeat(Beat beat, const std::string& successor) {
  log_.Append(RecordType::kHeartbeat, EncodeHeartbeat({beat, NextTime(), epoch_, epoch_id_, node_,
                                                       beat == Beat::kAlive ? "" : address_, successor}));
}

void CommitLogger::LogMembership(const Membership& membership) {
  std::string payload;
  PutMembership(payload, membership);
  log_.Append(RecordType::kMembership, payload);
}

}  // namespace redoubt
