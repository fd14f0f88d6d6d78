#include <fmt/format.h>

#include "daemon/config/options.h"
#include "daemon/offline/adopted_schema.h"
#include "daemon/offline/offline.h"
#include "primary/capture/wal_tail.h"
#include "primary/recovery/orphaned_wal.h"
#include "primary/recovery/still_database.h"
#include "primary/recovery/structure_check.h"
#include "primary/sync/guard_host.h"
#include "shared/base/random.h"
#include "shared/base/text.h"
#include "shared/sqlite/wal_publisher.h"
#include "shared/store/file_trust.h"
#include "shared/store/log_key.h"
#include "shared/store/store.h"
#include "shared/upkeep/advice.h"

namespace redoubt {
namespace {

// Makes a control file from what the log says, in place of one that is missing or damaged.
void RemakeControl(const DataFolder& folder) {
  const auto lock = folder.fs->TryLock(folder.path, LockMode::kExclusive);
  if (!lock)
    throw Error(Fault::kRefused, fmt::format("another redoubt process is using {}", folder.path.native()),
                "stop it first");
  const std::optional<LogState> state = AnalyzeLog(folder.log());
  Control control{.database_id = state ? state->lineage->database_id : RandomId(),
                  .incarnation = RandomId(),
                  .owned_epoch = RandomId()};
  if (state) control.log_state = EncodeLogState(*state);
  WriteFileAtomically(*folder.fs, folder.control_file(), EncodeControl(control));
}

bool HasSoundLog(Store& store) {
  try {
    return store.control().flushed != LogPoint() && store.OpenLog() != nullptr;
  } catch (const Error& error) {
    if (error.fault() != Fault::kDamaged) throw;
    return false;
  }
}

Error UnclearWal(const Path& database) {
  return {
      Fault::kRefused,
      fmt::format("{} holds commits that may belong to the file which was there before",
                  Mention(WalPath(database).native())),
      fmt::format(
          "if this file was put in place after they were made, move that -wal away; if they are its own, run "
          "`sqlite3 {} 'PRAGMA wal_checkpoint(TRUNCATE)'`; then run this again",
          ShellWord(database.native()))};
}

std::unique_ptr<DatabaseFile> OpenToAdopt(const Path& database) {
  try {
    return std::make_unique<DatabaseFile>(database);
  } catch (const SqliteError& error) {
    if (error.fault() != Fault::kDamaged || StampFile(WalPath(database)).value_or(FileStamp()).size == 0)
      throw;
    throw Error(Fault::kDamaged, error.what(),
                "if its -wal is from the file that was there before, move that away");
  }
}

void DealWithWal(DatabaseFile& file, const Store& store, const Commit& last) {
  const WalOwner owner = OwnerOfWal(file, store.folder(), store.control(), last, IgnoreProgress);
  if (owner == WalOwner::kThisFile) return;
  file.NoteOrphanedWal();
  const auto kept = owner == WalOwner::kFormerFile ? SetWalAside(file, store.folder()) : std::nullopt;
  if (!kept) throw UnclearWal(file.path());
  PrintResult(Printable(*kept) + '\n');
}

Adoption Examine(DatabaseFile& file, const std::string& arguments) {
  const Progress progress = ProgressOnTerminal();
  WalTail head(file);
  const std::set<std::string> faults = FindStructuralFaults(*head.Pages(), progress);
  const Adoption adoption{file.identity(), DatabaseChecksum(ChecksumsAt(head, file.page_size(), progress)),
                          head.Counters(), !faults.empty()};
  if (faults.empty()) return adoption;
  fmt::print(
      stderr, "{}\n",
      Printable(fmt::format("warning: {} is malformed ({}), and its standbys will be too; `redoubt restore "
                            "--in-place {}` gives the logged database back",
                            Mention(file.path().native()), Mention(*faults.begin()), arguments)));
  return adoption;
}

// The file is not taken as it is, since the copy may lack its -wal. The next start compares it with the log.
void ConfirmMove(const Path& data_dir) {
  Store(RealFileSystem(), data_dir, StorageOptions().segment_size).SettleAt({FolderMark(data_dir)});
  PrintResult(
      Printable(fmt::format("{} is at home here now; never start the original again under the same --name",
                            data_dir.native())) +
      '\n');
}

}  // namespace

void AdoptCommand(const Path& database, const Path& data_dir, const Path& log_key) {
  SealedDisk disk = DataDisk(RealFileSystem(), data_dir, log_key);
  RequireLogKeys(disk, data_dir);
  const DataFolder folder{&disk, data_dir};
  const std::string arguments = DatabaseArguments(database, data_dir, log_key);
  if (!folder.fs->Exists(folder.control_file()) && folder.log().Segments().empty()) {
    throw Error(Fault::kFailed, fmt::format("{} holds no history to keep", data_dir.native()),
                "name it with --data-dir, or just serve the file");
  }
  const std::optional<Control> control = folder.ReadControlIfSound();
  if (control && control->home.folder != 0 && control->home.folder != FolderMark(data_dir))
    return ConfirmMove(data_dir);
  const std::unique_ptr<DatabaseFile> opened = OpenToAdopt(database);
  DatabaseFile& file = *opened;
  if (WalTail(file).IsFenced()) {
    throw Error(
        Fault::kRefused, fmt::format("{} is a standby's file, or a copy of one", Mention(database.native())),
        fmt::format(
            "a standby is promoted, or emptied and seeded again; to put a backup in a primary's place, "
            "run `redoubt release {}` first",
            arguments));
  }
  if (!control) RemakeControl(folder);

  Store store(*folder.fs, data_dir, DatabaseOptions().segment_size);
  if (store.control().owned_epoch == 0) {
    throw Error(Fault::kRefused, fmt::format("{} is a standby's", data_dir.native()),
                "start it, and promote it");
  }
  ApplyLogKey(disk, data_dir, ProgressOnTerminal());
  GuardHost::Abandon(database);
  const bool sound = HasSoundLog(store);
  // A control file that was made anew does not know the file, so it shows no change either.
  if (store.control().file != FileIdentity())
    DealWithWal(file, store, sound ? store.log()->flushed().commit : Commit());
  if (sound) AdvanceSchemaCookie(file, store);
  const Adoption adoption = Examine(file, arguments);
  if (!sound) store.SetLogAside(folder.history());
  FileTrust(folder).Adopt(adoption);
  store.NoteFile(file.identity());
  store.SettleAt({FolderMark(data_dir)});
  PrintResult(
      Printable(fmt::format("adopted {}; at the next start, {}", database.native(),
                            sound ? "what differs from the log becomes one commit"
                                  : fmt::format("a new log begins and followers reseed. The old one is in {}",
                                                folder.history().native()))) +
      '\n');
}

void ReleaseCommand(const Path& database, const Path& data_dir, const Path& /*log_key*/) {
  FileSystem& fs = RealFileSystem();
  const bool has_data_dir = fs.Exists(data_dir);
  const auto lock = has_data_dir ? fs.TryLock(data_dir, LockMode::kExclusive) : nullptr;
  if (has_data_dir && !lock)
    throw Error(Fault::kRefused, fmt::format("a daemon is serving {}", database.native()), "stop it first");

  bool was_fenced = false;
  {
    DatabaseFile file(database);
    WalPublisher publisher(file, 10s);
    was_fenced = publisher.fenced();
    publisher.SetFence(false);
    publisher.RestartWal();
  }
  GuardHost::Remove(database);
  // As the last connection, this one leaves a single file.
  Connection(database, SQLITE_OPEN_READWRITE).QueryText("PRAGMA schema_version");
  PrintResult(Printable(fmt::format(
                  "{} {} an ordinary database{}", database.native(), was_fenced ? "is now" : "was already",
                  was_fenced && has_data_dir
                      ? fmt::format("; to serve it as a new primary, move {} away", data_dir.native())
                      : "")) +
              '\n');
}

}  // namespace redoubt
