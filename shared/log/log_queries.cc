#include "shared/log/log_queries.h"

#include <algorithm>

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
  if (lsa >= flushed.commit.lsa) return std::nullopt;
  try {
    const std::vector<Lsa> segments = folder.Segments();
    if (segments.empty()) return flushed.commit;
    // A large transaction fills segments, whose first records still name an earlier commit.
    Lsa from = std::max(lsa, segments.front());
    const auto later = std::ranges::upper_bound(segments, from);
    const auto is_inside = [&](Lsa segment) {
      return segment < flushed.commit.lsa && StateAtSegment(folder, segment).commit.lsa <= lsa;
    };
    if (later != segments.end() && is_inside(*later))
      from = *std::prev(std::partition_point(later, segments.end(), is_inside));
    LogReader reader(folder, from);
    for (PackedRecord record; reader.TryNext(flushed.end.lsa, record);) {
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
