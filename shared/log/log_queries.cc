#include "shared/log/log_queries.h"

namespace redoubt {

bool LogContains(const LogFolder& folder, LogPoint end, LogPoint point) {
  if (point.lsa >= end.lsa) return point == end;
  try {
    return LogReader(folder, point.lsa).position() == point;
  } catch (const Error& error) {
    if (error.fault() != Fault::kUsage) throw;
    return false;
  }
}

std::optional<Commit> CommitAfter(const LogFolder& folder, const LogState& flushed, Lsa lsa) {
  constexpr std::uint64_t kSearchBytes = 2 * kMiB;
  if (lsa >= flushed.commit.lsa) return std::nullopt;
  try {
    const std::vector<Lsa> segments = folder.Segments();
    if (segments.empty()) return flushed.commit;
    LogReader reader(folder, std::max(lsa, segments.front()));
    const Lsa limit = std::min(flushed.end.lsa, Lsa{reader.position().lsa.byte + kSearchBytes});
    for (PackedRecord record; reader.TryNext(limit, record);) {
      if (record.type() == RecordType::kCommit) return DecodeCommit(Unpack(record));
    }
  } catch (const Error&) {
    // This only refines a figure. Whoever needs that part of the log reports what is wrong with it.
  }
  return flushed.commit;
}

LogState StateAtSegment(const LogFolder& folder, Lsa segment) {
  PackedRecord first;
  LogReader(folder, segment).Next(Lsa::Max(), first);
  return DecodeLogState(Unpack(first).payload);
}

Lsa EndOfFirstFormat(const LogFolder& folder, Lsa from) {
  const Lsa first = folder.SegmentOf(from);
  for (const Lsa segment : folder.Segments()) {
    try {
      if (segment >= first && StateAtSegment(folder, segment).format > 1) return segment;
    } catch (const Error& error) {
      if (error.fault() != Fault::kDamaged) throw;  // Whoever reads that far reports it.
    }
  }
  return Lsa::Max();
}

bool SegmentHasChanges(const LogFolder& folder, Lsa commit) {
  LogReader reader(folder, folder.SegmentOf(commit));
  for (PackedRecord record; reader.Next(commit, record);) {
    const RecordType type = record.type();
    if (type == RecordType::kPageChange || type >= RecordType::kRowChange) return true;
  }
  return false;
}

}  // namespace redoubt
