#include "applier/redo/undo.h"

#include "applier/redo/redo_pool.h"

namespace redoubt {

void Undo(const LogFolder& log, const Commit& shown, const Commit& target, PageTarget& database,
          unsigned workers, const Progress& progress) {
  if (shown.lsa == target.lsa) return;
  RedoPool pool(database, workers, Direction::kUndo);
  LogReader reader(log, shown.lsa);
  std::uint64_t checksum = shown.checksum;
  bool committed = false;
  for (Lsa at = shown.lsa; at > target.lsa;) {
    const std::optional<PackedRecord> packed = reader.Seek(at);
    if (!packed) {  // A segment starts here, and its predecessor ends in a seal.
      LogReader before(log, log.SegmentOf({at.byte - 1}));
      for (PackedRecord seal; before.Next(at, seal);) {
        if (seal.end.lsa == at) at = seal.lsa;
      }
      continue;
    }
    at = packed->lsa;
    if (packed->type() == RecordType::kCommit) committed = true;
    if (packed->type() == RecordType::kAbort) committed = false;
    if (packed->type() != RecordType::kPageChange || !committed) continue;
    // A transaction changes each page once, so the order within a record does not matter.
    const Record record = Unpack(*packed);
    for (ByteReader changes(record.payload); !changes.empty();) {
      const PageChange change = TakePageChange(changes);
      checksum ^= change.checksum_delta;
      pool.Add(change, record.lsa);
    }
    progress("undoing commits", BytesBetween(at, shown.lsa), BytesBetween(target.lsa, shown.lsa));
  }
  if (checksum != target.checksum) {
    throw Error(Fault::kDamaged,
                fmt::format("the log does not lead back to the commit at {}", ToString(target.position())));
  }
  pool.Publish(target.page_count);
}

}  // namespace redoubt
