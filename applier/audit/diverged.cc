#include "applier/audit/diverged.h"

#include <fmt/format.h>

#include "applier/audit/sql_export.h"

namespace redoubt {
namespace {

History HistoryAsOf(const DataFolder& folder, const LogState& state) {
  return {folder, {folder.fs, folder.scratch()}, [state] { return state; }};
}

}  // namespace

bool CanSaveAsSql(const DataFolder& folder, const LogState& state, Lsa common) {
  return CanExportSql(HistoryAsOf(folder, state), common, state.commit.lsa);
}

SavedCommits SaveDivergedCommits(const DataFolder& folder, const LogState& state, const Commit& common) {
  const LogFolder log = folder.log();
  SavedCommits saved;
  // Named by its last commit, so that an attempt after a crash saves nothing twice.
  saved.folder =
      folder.diverged() / fmt::format("{}-{:x}", FolderNameFor(state.commit.time), state.commit.lsa.byte);
  const Path partial = saved.folder.native() + std::string(PendingFile::kSuffix);
  const LogFolder kept{log.fs, partial / "log"};
  log.fs->Remove(partial);
  log.fs->MakeFolder(kept.path);
  try {
    saved.count =
        ExportSql(HistoryAsOf(folder, state), common.lsa, state.commit.lsa, partial / "commits.sql");
  } catch (const Error& error) {
    if (error.fault() != Fault::kDamaged) throw;  // The log is kept all the same.
  }
  const Lsa first = log.SegmentOf(common.lsa);
  for (const Lsa start : log.Segments()) {
    if (start < first) continue;
    PendingFile copy(*log.fs, kept.SegmentPath(start));
    CopyContents(*log.fs->Open(log.SegmentPath(start), OpenMode::kRead), copy);
    copy.Commit();
  }
  log.fs->Exists(saved.folder) ? log.fs->Remove(partial) : log.fs->Rename(partial, saved.folder);
  log.fs->SyncFolder(folder.diverged());
  return saved;
}

}  // namespace redoubt
