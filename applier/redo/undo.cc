#include "applier/redo/undo.h"

#include "applier/redo/redo_pool.h"
#include "shared/log/backward_reader.h"

namespace redoubt {

void Undo(const LogFolder& log, const Commit& shown, const Commit& target, PageTarget& database,
          unsigned workers, const Progress& progress) {
  if (shown.lsa == target.lsa) return;
  RedoPool pool(database, workers, Direction::kUndo);
  std::uint64_t checksum = shown.checksum;
  ForEachChangeBackwards(log, target.lsa, shown.lsa, "undoing commits", progress,
                         [&](const LoggedChange& change) {
                           checksum ^= change.checksum_delta;
                           pool.Add(change, change.record);
                         });
  if (checksum != target.checksum) {
    throw Error(Fault::kDamaged,
                fmt::format("the log does not lead back to the commit at {}", ToString(target.position())));
  }
  pool.Publish(target.page_count);
}

}  // namespace redoubt
