#include "daemon/offline/live_restore.h"

#include <fmt/format.h>

#include "daemon/application/preload.h"
#include "primary/recovery/still_database.h"
#include "shared/base/poll.h"
#include "shared/log/transaction_reader.h"

namespace redoubt {
namespace {

constexpr Duration kDaemonPatience = 10s, kWriterPatience = 30s;

// Waits for as long as the daemon logs changes, and a while longer.
std::optional<Commit> AwaitCommit(const DataFolder& folder,
                                  const std::function<bool(const Commit&)>& wanted) {
  for (Lsa seen;;) {
    LogState state;
    const auto moved = [&] {
      state = AnalyzeLog(folder.log()).value_or(LogState());
      const Lsa place = state.in_transaction ? state.end.lsa : state.commit.lsa;
      return std::exchange(seen, place) != place;
    };
    if (!PollUntil(kDaemonPatience, moved)) return std::nullopt;
    if (wanted(state.commit)) return state.commit;
  }
}

// A guarded connection to a live database.
class GuardedWriter {
 public:
  explicit GuardedWriter(const Path& path) : file_(path, DatabaseFile::Use::kGuest) {
    Connection loader(":memory:", SQLITE_OPEN_READWRITE);
    loader.Check(sqlite3_db_config(loader.get(), SQLITE_DBCONFIG_ENABLE_LOAD_EXTENSION, 1, nullptr));
    if (sqlite3_load_extension(loader.get(), FindGuardLibrary().c_str(), nullptr, nullptr) != SQLITE_OK)
      throw Error(Fault::kFailed, fmt::format("cannot load {}", FindGuardLibrary().native()),
                  "install redoubt again");
    connection_.emplace(path, SQLITE_OPEN_READWRITE);
    sqlite3_busy_timeout(connection_->get(), kWriterPatience / 1ms);
  }

  // Copies `source` over it, once `ready` has returned under the write lock.
  void Overwrite(Connection& source, const Callback& ready, const Progress& progress) {
    constexpr int kPagesAtOnce = 4096;
    const std::unique_ptr<sqlite3_backup, int (*)(sqlite3_backup*)> backup(
        sqlite3_backup_init(connection_->get(), "main", source.get(), "main"), sqlite3_backup_finish);
    if (!backup) connection_->Check(sqlite3_errcode(connection_->get()));
    int code = sqlite3_backup_step(backup.get(), 0);
    if (code == SQLITE_OK) ready();
    while (code == SQLITE_OK) {
      code = sqlite3_backup_step(backup.get(), kPagesAtOnce);
      const std::uint64_t size = file_.page_size(), pages = sqlite3_backup_pagecount(backup.get());
      progress("writing the database", (pages - sqlite3_backup_remaining(backup.get())) * size, pages * size);
    }
    if (code != SQLITE_DONE) throw Failure(code);
  }

  DatabaseFile& file() { return file_; }

 private:
  Error Failure(int code) const {
    const std::string& path = file_.path().native();
    if (code == SQLITE_IOERR_FSYNC) {
      return {Fault::kFailed, fmt::format("the restore is written to {}, but was not acknowledged", path),
              "see its daemon's status, and look at the data before you run this again"};
    }
    if ((code & 0xff) == SQLITE_BUSY) {
      return {Fault::kFailed, fmt::format("another process keeps writing {}, so nothing was restored", path),
              "let it finish, or stop the application"};
    }
    if ((code & 0xff) == SQLITE_READONLY)
      return {Fault::kRefused, fmt::format("{} takes no writes at present", path),
              "see its daemon's status, and check that the daemon is of this version"};
    return SqliteError(code, fmt::format("SQLite reports \"{}\" for {}, so nothing was restored",
                                         sqlite3_errstr(code), path));
  }

  DatabaseFile file_;
  std::optional<Connection> connection_;
};

// No one may be writing.
Commit AwaitLogged(DatabaseFile& database, const DataFolder& folder, const Progress& progress) {
  WalTail head(database);
  const std::uint64_t checksum = DatabaseChecksum(ChecksumsAt(head, database.page_size(), progress));
  if (const auto last =
          AwaitCommit(folder, [&](const Commit& commit) { return commit.checksum == checksum; }))
    return *last;
  throw Error(
      Fault::kRefused,
      fmt::format("{} holds changes or damage that its daemon has not logged, so nothing was restored",
                  database.path().native()),
      "see its daemon's status, and have it verify the file; or stop the application and the daemon, and run "
      "this again");
}

}  // namespace

Commit AwaitAllLogged(const Path& database, const DataFolder& folder, const Progress& progress) {
  DatabaseFile file(database, DatabaseFile::Use::kGuest);
  const WalPublisher no_writers(file, kWriterPatience);
  return AwaitLogged(file, folder, progress);
}

Commit CommitCopy(PendingFile& copy, const Path& database, const DataFolder& folder,
                  const Progress& progress) {
  copy.file().WriteAt(kFenceOffset, "\1\1");  // Out of WAL mode, reading it makes no further files.
  GuardedWriter target(database);
  Connection source(copy.partial_path(), SQLITE_OPEN_READONLY);
  Commit before;
  target.Overwrite(source, [&] { before = AwaitLogged(target.file(), folder, progress); }, progress);
  const auto later = AwaitCommit(folder, [&](const Commit& commit) { return commit.lsa > before.lsa; });
  if (!later) {
    throw Error(
        Fault::kFailed,
        fmt::format("the restore is written to {}, but its daemon has not logged it yet", database.native()),
        "see that daemon's status");
  }
  return *TransactionReader(folder.log(), before.lsa).Next(later->lsa);
}

}  // namespace redoubt
