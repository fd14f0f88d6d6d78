// Follows a transaction through the calls that SQLite makes on its files, which come in this order:
//
//   take the write lock      wait out a pause; refuse unless the daemon allows writes
//   write the commit frame   refuse if that has changed: the last point at which nothing is committed
//   release the write lock   take a ticket
//   COMMIT_PHASETWO          wait until the daemon acknowledges the ticket
//   release the read mark    wait out a hold: see writer_hold.h
//
// The read mark comes before the write lock, or after it in a build with SQLITE_ENABLE_SETLK_TIMEOUT.
//
// A refusal is SQLITE_READONLY, and a commit left unacknowledged SQLITE_IOERR_FSYNC. The latter is never
// SQLITE_BUSY, which would tell the connection that it has not committed.
#pragma once

#include <optional>
#include <string_view>
#include <thread>

#include "daemon_link.h"
#include "hooked_file.h"
#include "open_files.h"

namespace redoubt::guard {

// One connection's database file. Like the connection, it is used by one thread at a time.
class GuardedDatabase : public HookedFile {
 public:
  using Print = decltype(&sqlite3_mprintf);
  enum class Layer {
    kBottom,  // The file of a unix VFS, with any number of shims above it.
    kTop,     // The file that SQLite itself calls.
  };

  GuardedDatabase(sqlite3_file* file, const char* path, Print print, Layer layer);
  ~GuardedDatabase() override;

  // Whether `file` is guarded, or is a shim over one that is.
  static bool IsReachedBy(sqlite3_file* file);
  // The database for which this thread is opening that -wal; null if it is not guarded.
  static GuardedDatabase* Opening(std::string_view wal_path);

  // These three are for the hooks of its -wal.
  void WalOpened();
  void WalClosed() { has_wal_ = false; }
  // With `reportable` false, SQLite would ignore an error at COMMIT_PHASETWO.
  int BeforeCommitFrame(std::int64_t frame, bool reportable);

 private:
  enum class Stage {
    kNone,
    kUnjudged,  // The write lock is held for what looked like recovery or a checkpoint.
    kExempt,    // There was no guard file.
    kAdmitted,
    kCommitting,
    kUnlocked,
  };

  int Lock(int level);
  int Unlock(int level);
  int LockSlots(int slot, int count, int flags);
  int TakeWriteLock(int count, int flags);
  int TakeReadMark(int slot, int count, int flags);
  bool Admit(Verdict verdict);
  void BeforeWriteUnlock();
  void BeforeReadUnlock();
  int Control(int operation, void* argument);
  bool EndCommit();
  bool AwaitAcknowledgement();
  bool AnswerPragma(char** words);
  // Whether every call that the guard depends on gets here.
  bool SeesEverything() const { return hears_controls_ && !missed_commit_ && (has_wal_ || !uses_index_); }
  void WaitOutHold();
  char* MapIndex();
  IndexHeader ReadIndexHeader();

  const Print print_;
  DaemonLink link_;
  OpenFiles files_;
  std::atomic<std::thread::id> may_open_wal_;  // The thread that has locked a file with no -wal yet.

  bool has_wal_ = false, uses_index_ = false;
  bool hears_controls_, heard_commit_ = false, missed_commit_ = false;

  std::optional<int> read_slot_;
  bool checkpointing_ = false;
  bool just_read_index_ = false, has_written_ = false;

  Stage stage_ = Stage::kNone;
  std::int64_t commit_frame_ = 0;  // The transaction's latest; 0 before its first.
  IndexHeader before_commit_{}, at_unlock_{};
  std::uint64_t ticket_ = 0;
};

}  // namespace redoubt::guard
