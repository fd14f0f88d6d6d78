// `redoubt restore DB --in-place`. It logs nothing itself: the daemon does, as for any other change.
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>

#include "applier/redo/rebuild.h"
#include "daemon/config/settings.h"
#include "daemon/offline/live_restore.h"
#include "daemon/offline/offline.h"
#include "replica/standby/standby_file.h"
#include "shared/base/crash_point.h"
#include "shared/base/poll.h"
#include "shared/base/text.h"
#include "shared/fs/access.h"
#include "shared/sqlite/database_file.h"
#include "shared/sqlite/lock_holders.h"
#include "shared/store/file_trust.h"
#include "shared/upkeep/advice.h"

namespace redoubt {
namespace {

std::string Name(const Commit& commit) {
  return fmt::format("commit {} of {}", ToString(commit.position()), FormatTime(commit.time));
}

// Keeps every connection and every daemon off a database, for as long as it lives.
class ClosedDatabase {
 public:
  ClosedDatabase(const Path& path, bool daemon_runs) {
    constexpr std::uint64_t kPendingByte = kSharedLockStart - 2;
    if (IdentifyFile(path)) file_.emplace(path, O_RDWR);
    if (IdentifyFile(ShmPath(path))) index_.emplace(ShmPath(path), O_RDWR | O_NOFOLLOW);
    // A daemon that has refused the file looks at it again now and then.
    if (file_ && !PollUntil(daemon_runs ? 2min : 0s, [&] { return file_->Lock(LOCK_EX | LOCK_NB); }))
      throw Error(Fault::kRefused, fmt::format("a daemon is serving {}", path.native()),
                  "name its --data-dir");
    const auto lock = [&] {
      return (!file_ || file_->LockBytes(F_WRLCK, kPendingByte, kSharedLockBytes + 2)) &&
             (!index_ || index_->LockBytes(F_WRLCK, kIndexInUseByte, 1));
    };
    if (PollUntil(1s, lock)) return;
    std::vector<std::string> names;
    for (const int process : LockHolders(path)) names.push_back(DescribeProcess(process));
    throw Error(
        Fault::kRefused,
        fmt::format("{} is open in {}, and no daemon is capturing it", path.native(),
                    names.empty() ? "another process" : fmt::format("process {}", fmt::join(names, ", "))),
        "stop the application, and run this again");
  }

  // Null if it is missing.
  PosixFile* file() { return file_ ? &*file_ : nullptr; }

 private:
  std::optional<PosixFile> file_, index_;
};

class InPlaceRestore {
 public:
  InPlaceRestore(const Path& database, const Path& data_dir, const Path& log_key)
      : path_(database),
        arguments_(DatabaseArguments(database, data_dir, log_key)),
        stopped_daemon_(IdentifyFile(data_dir) ? RealFileSystem().TryLock(data_dir, LockMode::kExclusive)
                                               : nullptr),
        source_(data_dir, log_key),
        last_(source_.state().commit),
        trust_(source_.folder()) {}

  void Run(const Moment& moment) {
    CheckIsPrimary();
    CheckIsItsDatabase();
    const auto only_one = RealFileSystem().TryLock(source_.folder().snapshots().path, LockMode::kExclusive);
    if (!only_one) {
      throw Error(Fault::kRefused, fmt::format("{} is being restored in place already", path_.native()),
                  "let that finish");
    }
    if (moment.choices() == 0 || stopped_daemon_) source_.CheckEnd();
    const Chosen chosen = ChooseCommit(source_, moment);
    if (chosen.commit.page_size != last_.page_size) {
      throw Error(
          Fault::kRefused, fmt::format("{} has another page size than the database", Name(chosen.commit)),
          "restore it to a new file, move that into place with the daemon stopped, and run " + Adopting());
    }
    const bool captured =
        !stopped_daemon_ && !trust_.damage() && IdentifyFile(path_) == source_.control().file;
    const std::string result = !captured               ? Replace(chosen.commit)
                               : moment.choices() == 0 ? Confirm()
                                                       : WriteThroughSqlite(chosen.commit);
    PrintResult(Printable(result) + '\n' + chosen.remark);
  }

 private:
  std::string Adopting() const { return fmt::format("`redoubt adopt {}`", arguments_); }

  void CheckIsPrimary() const {
    const Control& control = source_.control();
    const Lineage& lineage = *source_.state().lineage;
    if (control.database_id == 0) {
      throw Error(Fault::kRefused,
                  fmt::format("{} is missing or damaged", Mention(source_.folder().control_file().native())),
                  "restore to a new file, move that into place, and run " + Adopting());
    }
    const std::uint64_t epoch = lineage.current().id;
    if (lineage.successor.empty() && (epoch == control.owned_epoch || epoch == control.former_epoch)) return;
    throw Error(Fault::kRefused, fmt::format("{} is a standby's file", path_.native()),
                fmt::format("run this on the primary, {}; its standbys follow",
                            lineage.successor.empty() ? lineage.current().primary : lineage.successor));
  }

  void CheckIsItsDatabase() const {
    const Control& control = source_.control();
    const std::optional<Witness> witness = trust_.ReadWitness(control.owned_epoch);
    if (source_.folder().path == DefaultDataDir(path_) || IdentifyFile(path_) == control.file ||
        (witness && witness->place == PlaceOf(path_)))
      return;
    throw Error(Fault::kRefused,
                fmt::format("{} is not where the database of {} was", Mention(path_.native()),
                            Mention(source_.folder().path.native())),
                "check both paths; if it has moved, restore to a new file there, and run " + Adopting());
  }

  std::unique_ptr<PendingFile> Build(const Commit& target,
                                     const std::function<bool(PageNumber)>& wanted = {}) {
    auto file =
        std::make_unique<PendingFile>(RealFileSystem(), path_.native() + (wanted ? "-header" : "-restore"));
    Rebuild(source_.folder(), target, file->file(), {.progress = progress_, .wanted = wanted});
    return file;
  }

  std::string Confirm() {
    return fmt::format(
        "{} already shows its last logged {}; to go back, give --before, --to-lsa or --to-time",
        path_.native(), Name(AwaitAllLogged(path_, source_.folder(), progress_)));
  }

  std::string WriteThroughSqlite(const Commit& target) {
    const Commit made = CommitCopy(*Build(target), path_, source_.folder(), progress_);
    return fmt::format(
        "restored {0} as the new commit {1}; `redoubt restore --in-place {2} --before {1}` takes that back",
        Name(target), ToString(made.position()), arguments_);
  }

  // Connections to standbys notice a change of schema only by a version that they have not seen.
  // Returns how the database's checksum changes.
  std::uint64_t AdvanceCounters(File& file) {
    HeaderCounters last = trust_.ReadWitness(source_.control().owned_epoch).value_or(Witness()).counters;
    try {
      last = CountersIn(
          ReadBytes(Build(last_, [](PageNumber page) { return page == 1; })->file(), 0, kPageSizeMin));
    } catch (const Error& error) {
      if (error.fault() != Fault::kDamaged && error.fault() != Fault::kNotKept) throw;
    }
    std::string header = ReadBytes(file, 0, last_.page_size);
    const std::uint64_t before = PageChecksum(1, header);
    const HeaderCounters own = CountersIn(header);
    const std::uint32_t changes = std::max(own.changes, last.changes) + 1;
    if (PageCountIn(header) != 0) StoreBig32(&header[kPageCountValidOffset], changes);
    StoreBig32(&header[kChangeCounterOffset], changes);
    StoreBig32(&header[kSchemaCookieOffset], std::max(own.schema, last.schema) + 1);
    file.WriteAt(0, header);
    return before ^ PageChecksum(1, header);
  }

  // Whether it holds just what the log has.
  bool IsAsLeft() const {
    const std::optional<Witness> witness = trust_.ReadWitness(source_.control().owned_epoch);
    return witness && witness->stopped_cleanly && !trust_.damage() && witness->database &&
           witness->database == StampFile(path_) && StampFile(WalPath(path_)).value_or(FileStamp()).size == 0;
  }

  std::string Replace(const Commit& target) {
    FileSystem& fs = RealFileSystem();
    ClosedDatabase closed(path_, !stopped_daemon_);
    const std::unique_ptr<PendingFile> file = Build(target);
    const std::uint64_t checksum =
        target.checksum ^ (target.lsa != last_.lsa ? AdvanceCounters(file->file()) : 0);
    const HeaderCounters counters = CountersIn(ReadBytes(file->file(), 0, kDatabaseHeaderBytes));

    const Path kept = NewDatedFolder(fs, source_.folder().diverged());
    if (!IsAsLeft()) KeepDatabaseAside(fs, path_, kept);
    // What an interruption leaves from here on must not be taken for a gap.
    trust_.NoteDamage(fmt::format("{} was being restored in place", path_.native()));
    RemoveCompanions(fs, path_);
    CrashPoint("restore-prepared");
    if (PosixFile* const old = closed.file()) {
      // A connection that has taken no lock yet would go on with a file that was only renamed away.
      for (std::uint64_t offset = 0; offset < target.database_bytes(); offset += kMiB)
        old->WriteAt(offset, ReadBytes(file->file(), offset, kMiB));
      old->Truncate(target.database_bytes());
      old->Sync();
    } else {
      AdoptPermissions(*file, path_, source_.control().file_mode);
      file->CommitAs(path_);
    }
    trust_.Adopt({IdentifyFile(path_).value(), checksum, counters});

    std::string result = fmt::format("restored {}, checksum verified; {}", Name(target),
                                     stopped_daemon_ ? "start the daemon, and its followers follow"
                                                     : "the daemon goes on from it in a moment");
    if (fs.Exists(kept))
      result += fmt::format("; the file as it was, with any commits that were never logged, is kept in {}",
                            kept.native());
    if (target.lsa != last_.lsa)
      result += fmt::format("; `redoubt restore --in-place {} --to-lsa {}` takes that back", arguments_,
                            ToString(last_.position()));
    return result;
  }

  const Path path_;
  const std::string arguments_;
  const std::unique_ptr<File> stopped_daemon_;  // The data directory's lock, unless a daemon has it.
  const OpenFolder source_;
  const Commit last_;
  const FileTrust trust_;
  const Progress progress_ = ProgressOnTerminal();
};

}  // namespace

void RestoreInPlaceCommand(const Path& database, const Path& data_dir, const Path& log_key,
                           const Moment& moment) {
  if (std::error_code code; std::filesystem::is_directory(database, code)) {
    throw Error(Fault::kUsage, fmt::format("{} is a folder", database.native()),
                "with --in-place, name the database itself");
  }
  InPlaceRestore(database, data_dir, log_key).Run(moment);
}

}  // namespace redoubt
