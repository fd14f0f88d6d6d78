#include "guarded_files.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <new>
#include <string_view>

#include "daemon_link.h"

namespace redoubt::guard {
namespace {

// From https://sqlite.org/walformat.html and fileformat2.html.
constexpr int kWriteLockSlot = 0, kFirstReadSlot = 3;
constexpr int kFrameHeaderBytes = 24, kCommitSizeOffset = 4;

// SQLite ignores errors at COMMIT_PHASETWO of a commit that uses a super-journal (one that also writes two
// or more attached databases in rollback mode), so an unknown outcome would pass for success.
thread_local int open_super_journals = 0;

// A file's own copy of its method table, with some entries replaced. The file points at it, which is how
// a call finds its state.
struct Hooks : sqlite3_io_methods {
  explicit Hooks(sqlite3_file* file) : sqlite3_io_methods{}, real(file->pMethods) {
    const std::size_t bytes = real->iVersion == 1   ? offsetof(sqlite3_io_methods, xShmMap)
                              : real->iVersion == 2 ? offsetof(sqlite3_io_methods, xFetch)
                                                    : sizeof(sqlite3_io_methods);
    std::memcpy(static_cast<sqlite3_io_methods*>(this), real, bytes);
    iVersion = std::min(iVersion, 3);
  }

  const sqlite3_io_methods* real;
};

template <typename T>
T& HooksOf(sqlite3_file* file) {
  return *static_cast<T*>(const_cast<sqlite3_io_methods*>(file->pMethods));
}

template <typename T>
int CloseHooked(sqlite3_file* file) {
  const T* hooks = &HooksOf<T>(file);
  file->pMethods = hooks->real;
  delete hooks;
  return file->pMethods->xClose(file);
}

template <typename T, typename... Arguments>
void Hook(sqlite3_file* file, Arguments... arguments) {
  if (file->pMethods->xClose == CloseHooked<T>) return;
  T* hooks = new T(file, arguments...);
  hooks->xClose = CloseHooked<T>;
  file->pMethods = hooks;
}

class DatabaseHooks : public Hooks {
 public:
  DatabaseHooks(sqlite3_file* file, const char* path, SqliteLibrary library)
      : Hooks(file), library_(library), link_(path) {
    xLock = [](sqlite3_file* self, int level) { return HooksOf<DatabaseHooks>(self).Lock(self, level); };
    xFileControl = [](sqlite3_file* self, int operation, void* argument) {
      return HooksOf<DatabaseHooks>(self).Control(self, operation, argument);
    };
    if (xShmLock == nullptr) return;
    xShmLock = [](sqlite3_file* self, int slot, int count, int flags) {
      return HooksOf<DatabaseHooks>(self).LockSlots(self, slot, count, flags);
    };
  }

  int BeforeCommitFrame() {
    // SQLite may write it again, as padding or to mend checksums. By then it is too late to refuse.
    if (stage_ == Stage::kCommitting) return SQLITE_OK;
    const std::uint64_t admitting_run = link_.run();
    const Verdict verdict = link_.Look();
    const bool run_changed = stage_ == Stage::kAdmitted && link_.run() != admitting_run;
    stage_ = Stage::kNone;
    if (verdict == Verdict::kOff) return SQLITE_OK;
    if (verdict == Verdict::kRefused || run_changed || open_super_journals > 0) return SQLITE_READONLY;
    stage_ = Stage::kCommitting;
    ++link_.page().commits_begun;
    return SQLITE_OK;
  }

 private:
  enum class Stage { kNone, kAdmitted, kCommitting, kUnlocked };

  // In WAL mode these locks are taken only to leave it, to bypass the shared locks, or to delete the WAL.
  int Lock(sqlite3_file* file, int level) {
    if (level >= SQLITE_LOCK_RESERVED) stage_ = Stage::kNone;
    if (level >= SQLITE_LOCK_RESERVED && link_.Look() != Verdict::kOff) return SQLITE_READONLY;
    return real->xLock(file, level);
  }

  int LockSlots(sqlite3_file* file, int slot, int count, int flags) {
    const bool locking = (flags & SQLITE_SHM_LOCK) != 0;
    if (slot == kWriteLockSlot && locking) return TakeWriteLock(file, count, flags);
    if (slot == kWriteLockSlot) BeforeWriteUnlock();
    const int result = real->xShmLock(file, slot, count, flags);
    if (slot >= kFirstReadSlot && (flags & SQLITE_SHM_SHARED) != 0) reading_ = locking && result == SQLITE_OK;
    return result;
  }

  int TakeWriteLock(sqlite3_file* file, int count, int flags) {
    stage_ = Stage::kNone;
    // Without a read mark this is recovery or a checkpoint, which readers need too.
    const Verdict verdict = reading_ ? link_.LookPastPause() : Verdict::kOff;
    if (verdict == Verdict::kRefused) return SQLITE_READONLY;
    const int result = real->xShmLock(file, kWriteLockSlot, count, flags);
    if (result == SQLITE_OK && verdict == Verdict::kAllowed) stage_ = Stage::kAdmitted;
    return result;
  }

  // A transaction that changed nothing takes a ticket too: it may be the retry of a commit that no standby
  // has. Taken under the lock, no ticket can come after the daemon's fence.
  void BeforeWriteUnlock() {
    if (stage_ != Stage::kAdmitted && stage_ != Stage::kCommitting) return;
    Page& page = link_.page();
    page.commits_ended = page.commits_begun.load();
    ticket_ = ++page.tickets;
    stage_ = Stage::kUnlocked;
  }

  int Control(sqlite3_file* file, int operation, void* argument) {
    if (operation == SQLITE_FCNTL_PRAGMA && AnswerPragma(static_cast<char**>(argument))) return SQLITE_OK;
    if (operation == SQLITE_FCNTL_COMMIT_PHASETWO && stage_ != Stage::kNone) {
      BeforeWriteUnlock();  // In exclusive locking mode there was no unlock.
      stage_ = Stage::kNone;
      if (!link_.AwaitAcknowledgement(ticket_)) return SQLITE_IOERR_FSYNC;
    }
    return real->xFileControl(file, operation, argument);
  }

  // `words` are the result, the pragma's name and its argument.
  bool AnswerPragma(char** words) {
    if (::strcasecmp(words[1], "redoubt_guard") != 0) return false;
    static constexpr const char* kNames[] = {"off", "refusing", "paused", "writable"};
    words[0] = library_.print("%s", kNames[static_cast<int>(link_.Peek())]);
    return true;
  }

  SqliteLibrary library_;
  DaemonLink link_;
  bool reading_ = false;
  Stage stage_ = Stage::kNone;
  std::uint64_t ticket_ = 0;
};

struct WalHooks : Hooks {
  WalHooks(sqlite3_file* file, sqlite3_file* database_file) : Hooks(file), database(database_file) {
    xWrite = [](sqlite3_file* self, const void* bytes, int count, sqlite3_int64 offset) {
      const WalHooks& wal = HooksOf<WalHooks>(self);
      const bool commits = count == kFrameHeaderBytes &&
                           std::memcmp(static_cast<const char*>(bytes) + kCommitSizeOffset, "\0\0\0", 4) != 0;
      const int result = commits ? HooksOf<DatabaseHooks>(wal.database).BeforeCommitFrame() : SQLITE_OK;
      return result == SQLITE_OK ? wal.real->xWrite(self, bytes, count, offset) : result;
    };
  }

  sqlite3_file* database;
};

struct SuperJournalHooks : Hooks {
  explicit SuperJournalHooks(sqlite3_file* file) : Hooks(file) { ++open_super_journals; }
  ~SuperJournalHooks() { --open_super_journals; }
};

void HookWal(sqlite3_file* wal, sqlite3_file* database) {
  if (database->pMethods->xClose == CloseHooked<DatabaseHooks>) Hook<WalHooks>(wal, database);
}

// Entries are only ever added, and never freed: connections may be opened while the process exits.
struct PatchedVfs {
  sqlite3_vfs* vfs;
  decltype(sqlite3_vfs::xOpen) open;
  SqliteLibrary library;
  const PatchedVfs* next;
};
std::atomic<const PatchedVfs*> patched_vfs_list = nullptr;

// A VFS that was made by copying a patched one is not in the list, and behaves like the first.
const PatchedVfs* FindPatch(const sqlite3_vfs* vfs) {
  const PatchedVfs* patch = patched_vfs_list;
  while (patch != nullptr && patch->vfs != vfs && patch->next != nullptr) patch = patch->next;
  return patch;
}

int OpenGuarded(sqlite3_vfs* vfs, const char* name, sqlite3_file* file, int flags, int* out_flags) {
  const PatchedVfs& patch = *FindPatch(vfs);
  const int result = patch.open(vfs, name, file, flags, out_flags);
  if (result != SQLITE_OK || name == nullptr || file->pMethods == nullptr) return result;
  try {
    if ((flags & SQLITE_OPEN_MAIN_DB) != 0) Hook<DatabaseHooks>(file, name, patch.library);
    if ((flags & SQLITE_OPEN_WAL) != 0) HookWal(file, patch.library.database_of(name));
    if ((flags & SQLITE_OPEN_SUPER_JOURNAL) != 0) Hook<SuperJournalHooks>(file);
    return SQLITE_OK;
  } catch (const std::bad_alloc&) {
    return SQLITE_NOMEM;  // SQLite closes a file whose methods are set.
  }
}

}  // namespace

// In place, because a new default VFS would miss ATTACH and connections that name theirs.
void GuardNewFiles(const SqliteLibrary& library) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  for (sqlite3_vfs* vfs = library.find_vfs(nullptr); vfs != nullptr; vfs = vfs->pNext) {
    const PatchedVfs* known = FindPatch(vfs);
    if ((known != nullptr && known->vfs == vfs) || vfs->xOpen == OpenGuarded) continue;
    if (!std::string_view(vfs->zName).starts_with("unix")) continue;
    patched_vfs_list = new PatchedVfs{vfs, vfs->xOpen, library, patched_vfs_list};
    vfs->xOpen = OpenGuarded;
  }
}

void GuardOpenFiles(const SqliteLibrary& library, const char* path, sqlite3_file* database,
                    sqlite3_file* wal) {
  Hook<DatabaseHooks>(database, path, library);
  if (wal != nullptr) HookWal(wal, database);
}

}  // namespace redoubt::guard
