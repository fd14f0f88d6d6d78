#include "applier/history/history.h"

#include <algorithm>

#include "shared/log/log_queries.h"
#include "shared/log/transaction_reader.h"

namespace redoubt {

std::vector<Snapshot> History::SnapshotsLeadingTo(Lsa lsa) const {
  const LogState state = flushed();
  const LogFolder log = folder.log();
  const std::vector<Lsa> segments = log.Segments();
  if (segments.empty()) return {};
  // The rebases around `lsa`.
  Lsa base = state.base, next_base = Lsa::Max();
  while (base > lsa) {
    next_base = base;
    base = AnalyzeLog(log, {base.byte - 1}).value_or(LogState()).base;
  }
  std::vector<Snapshot> usable = folder.snapshots().List();
  std::erase_if(usable, [&](const Snapshot& snapshot) {
    return snapshot.start < std::max(base, segments.front()) || snapshot.end.lsa >= next_base ||
           snapshot.end.lsa > state.end.lsa;
  });
  // Going backwards reads the log twice.
  std::ranges::stable_sort(usable, {}, [&](const Snapshot& snapshot) {
    return BytesBetween(snapshot.start, lsa) + 2 * BytesBetween(lsa, snapshot.end.lsa);
  });
  return usable;
}

Commit History::CommitBy(Lsa lsa) const {
  if (const LogState state = flushed(); lsa >= state.commit.lsa) return state.commit;
  const LogFolder log = folder.log();
  const Lsa segment = log.SegmentOf(lsa);
  if (lsa == segment) return StateAtSegment(log, segment).commit;
  const std::optional<LogState> state = AnalyzeLog(log, lsa);
  if (!state || state->end.lsa != lsa) throw DamagedLog(log, segment, state ? state->end.lsa : segment);
  return state->commit;
}

std::optional<Commit> History::OldestCommit() const {
  const LogFolder log = folder.log();
  const Lsa first = log.Segments().front();
  const LogState before = StateAtSegment(log, first);
  if (before.commit.lsa != Lsa() && !before.in_transaction) return before.commit;
  LogReader reader(log, first);
  const Lsa end = flushed().end.lsa;
  for (PackedRecord record; reader.Next(end, record);) {
    if (record.type() == RecordType::kAbort && before.commit.lsa != Lsa()) return before.commit;
    if (record.type() == RecordType::kCommit) return DecodeCommit(Unpack(record));
  }
  return std::nullopt;
}

Lsa History::PlaceAfter(const Commit& commit) const {
  const std::vector<Lsa> segments = folder.log().Segments();
  if (!segments.empty() && commit.lsa >= segments.front()) return commit.lsa;
  if (!segments.empty() && OldestCommit().value_or(Commit()).lsa == commit.lsa) return segments.front();
  throw Error(Fault::kNotKept, fmt::format("{} is no longer kept in the log", ToString(commit.position())));
}

}  // namespace redoubt
