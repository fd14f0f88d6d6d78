#include "shared/log/backward_reader.h"

namespace redoubt {

void ForEachChangeBackwards(const LogFolder& log, Lsa from, Lsa to, std::string_view what,
                            const Progress& progress, const ChangeVisitor& visit) {
  constexpr std::uint64_t kStretchBytes = kMiB;
  if (from >= to) return;
  std::vector<Lsa> starts = {from};
  LogReader scout(log, from);
  for (PackedRecord record; scout.Next(to, record);) {
    if (BytesBetween(starts.back(), record.lsa) >= kStretchBytes) starts.push_back(record.lsa);
  }

  std::optional<Lsa> commit;
  for (Lsa end = to; !starts.empty(); end = starts.back(), starts.pop_back()) {
    std::vector<PackedRecord> stretch;
    LogReader reader(log, starts.back());
    for (PackedRecord record; reader.Next(end, record);) stretch.push_back(record);
    for (auto record = stretch.rbegin(); record != stretch.rend(); ++record) {
      if (record->type() == RecordType::kCommit) commit = record->end.lsa;
      if (record->type() == RecordType::kAbort) commit.reset();
      if (record->type() != RecordType::kPageChange || !commit) continue;
      ForEachChangeIn(Unpack(*record), *commit, visit);
      progress(what, BytesBetween(record->lsa, to), BytesBetween(from, to));
    }
  }
}

}  // namespace redoubt
