#include "daemon/recovery/orphaned_wal.h"

#include <fmt/format.h>

#include "primary/recovery/still_database.h"
#include "shared/sqlite/wal_emptying.h"
#include "shared/store/file_trust.h"

namespace redoubt {

bool WalIsOrphaned(DatabaseFile& database, const DataFolder& folder, const Control& control,
                   const Commit& last, const Progress& progress) {
  const WalIndexHeader header = database.ReadHeader();
  if (header.last_frame == 0 || !database.IsUnattended()) return false;
  const std::optional<Witness> witness = FileTrust(folder).ReadWitness(control.owned_epoch);
  const bool all_logged = header.salts == last.wal_salts && header.last_frame == last.wal_frame;
  const bool moved = database.identity() != control.file;
  // Frames that the log lacks may have been checkpointed, which writes the file too.
  const bool suspect = moved ? all_logged || (witness && witness->wal == database.wal().Identity())
                             : all_logged && witness && witness->database != database.file().Stamp();
  if (!suspect || moved) return suspect;

  WalTail head(database);
  const PageChecksums present = ChecksumsAt(head, database.page_size(), progress);
  if (DatabaseChecksum(present) == last.checksum) return witness->database.has_value();
  const PageChecksums logged = folder.ChecksumsAt(last, progress);
  return logged.empty() || LooksLikeAnotherFile(DifferingPages(logged, present));
}

std::optional<std::string> SetWalAside(DatabaseFile& database, const DataFolder& folder) {
  const WalIndexHeader header = database.ReadHeader();
  if (header.last_frame == 0 || !database.IsUnattended() || !database.HasItsOwnWal()) return std::nullopt;
  const Path kept = NewDatedFolder(*folder.fs, folder.diverged());
  folder.fs->MakeFolder(kept);
  PendingFile copy(*folder.fs, kept / database.wal().path().filename());
  CopyContents(database.wal(), copy);
  copy.Commit();
  if (!EmptyWalWhole(database, header)) return std::nullopt;
  return fmt::format("{} was written for the file that {} has replaced, so it is moved to {}",
                     database.wal().path().native(), database.path().native(), kept.native());
}

}  // namespace redoubt
