#include "replica/standby/rewind.h"

#include <fmt/format.h>

#include "applier/redo/undo.h"
#include "shared/base/crash_point.h"
#include "shared/base/outcome.h"

namespace redoubt {
namespace {

LogState StateAtFork(const LogFolder& log, Lsa fork) {
  const std::optional<LogState> state = AnalyzeLog(log, fork);
  if (state && state->end.lsa == fork) return *state;
  throw Error(Fault::kNotKept,
              fmt::format("the log in {} has no record that ends at {}", log.path.native(), ToString(fork)));
}

}  // namespace

bool CanRewind(const Store& store, const LogState& state, Lsa fork) {
  const LogFolder log = store.folder().log();
  bool possible = false;
  const std::optional<Error> loss = LossIn([&] {
    const Lsa common = StateAtFork(log, fork).commit.lsa;
    if (common == Lsa() || state.base > fork) return;
    LogReader reader(log, common);
    for (PackedRecord record; reader.Next(state.end.lsa, record);) {
    }
    // Commits that cannot be saved as SQL are kept in the database file instead.
    possible = CanSaveAsSql(store.folder(), state, common);
  });
  return !loss && possible;
}

SavedCommits BeginRewind(Store& store, const LogState& state, Lsa fork) {
  const Commit common = StateAtFork(store.folder().log(), fork).commit;
  SavedCommits saved =
      state.commit.lsa > fork ? SaveDivergedCommits(store.folder(), state, common) : SavedCommits();
  CrashPoint("rewind-saved");
  store.BeginRewind(fork, common.lsa);
  CrashPoint("rewind-noted");
  return saved;
}

Commit UndoPastFork(Store& store, WalPublisher& publisher, const Commit& shown, unsigned workers,
                    const Progress& progress) {
  const LogFolder log = store.folder().log();
  const Commit common = StateAtFork(log, store.control().rewind_to).commit;
  if (shown.lsa > common.lsa) Undo(log, shown, common, publisher, workers, progress);
  publisher.Sync();
  CrashPoint("rewind-undone");
  return shown.lsa > common.lsa ? common : shown;
}

void CutAtFork(Store& store) {
  const DataFolder& folder = store.folder();
  const Lsa fork = store.control().rewind_to;
  const LogState state = StateAtFork(folder.log(), fork);
  for (const Snapshot& snapshot : folder.snapshots().List()) {
    if (snapshot.end.lsa > fork) folder.fs->Remove(snapshot.path);
  }
  if (folder.fs->Exists(folder.snapshots().path)) folder.fs->SyncFolder(folder.snapshots().path);
  CutLog(folder.log(), fork);
  CrashPoint("rewind-cut");
  store.FinishRewind(state);
}

}  // namespace redoubt
