#include "guarded_database.h"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <mutex>
#include <set>
#include <tuple>
#include <utility>

#include "writer_hold.h"

namespace redoubt::guard {
namespace {

thread_local bool size_was_asked = false;

struct Databases {
  std::mutex mutex;
  std::set<GuardedDatabase*> all;
};

Databases& OpenDatabases() {
  static auto* const databases = new Databases;  // Connections may be closed while the process exits.
  return *databases;
}

void WearBadge() {
  const int saved_errno = errno;
  if (const int fd = static_cast<int>(::syscall(SYS_memfd_create, kBadge, MFD_CLOEXEC)); fd >= 0) {
    std::ignore = ::mmap(nullptr, 1, PROT_NONE, MAP_SHARED, fd, 0);
    ::close(fd);
  }
  errno = saved_errno;
}

}  // namespace

GuardedDatabase::GuardedDatabase(sqlite3_file* file, const char* path, Print print, Layer layer)
    : HookedFile(file), print_(print), link_(path), files_(path), hears_controls_(layer == Layer::kTop) {
  using Self = GuardedDatabase;
  if (static std::atomic_flag worn; !worn.test_and_set()) WearBadge();
  xLock = [](sqlite3_file* self, int level) { return Of<Self>(self).Lock(level); };
  xUnlock = [](sqlite3_file* self, int level) { return Of<Self>(self).Unlock(level); };
  xFileControl = [](sqlite3_file* self, int operation, void* argument) {
    return Of<Self>(self).Control(operation, argument);
  };
  xFileSize = [](sqlite3_file* self, sqlite3_int64* size) {
    size_was_asked = true;
    return Of<Self>(self).real_->xFileSize(self, size);
  };
  if (xShmMap != nullptr) {
    xShmLock = [](sqlite3_file* self, int slot, int count, int flags) {
      return Of<Self>(self).LockSlots(slot, count, flags);
    };
    xShmMap = [](sqlite3_file* self, int region, int bytes, int extend, void volatile** out) {
      Self& database = Of<Self>(self);
      database.just_read_index_ = true;
      return database.real_->xShmMap(self, region, bytes, extend, out);
    };
    xShmBarrier = [](sqlite3_file* self) {
      Self& database = Of<Self>(self);
      database.just_read_index_ = true;
      database.real_->xShmBarrier(self);
    };
  }
  const std::lock_guard lock(OpenDatabases().mutex);
  OpenDatabases().all.insert(this);
}

GuardedDatabase::~GuardedDatabase() {
  const std::lock_guard lock(OpenDatabases().mutex);
  OpenDatabases().all.erase(this);
}

// No shim can answer this without asking the file beneath it.
bool GuardedDatabase::IsReachedBy(sqlite3_file* file) {
  size_was_asked = false;
  sqlite3_int64 size = 0;
  file->pMethods->xFileSize(file, &size);
  return size_was_asked || Find(file) != nullptr;
}

// SQLite locks a database and opens its -wal within one call. sqlite3_database_file_object would give a
// shim's file, and cannot be asked about a name that a shim has copied.
GuardedDatabase* GuardedDatabase::Opening(std::string_view wal_path) {
  const std::lock_guard lock(OpenDatabases().mutex);
  for (GuardedDatabase* database : OpenDatabases().all) {
    if (database->may_open_wal_ == std::this_thread::get_id() && database->files_.wal_path() == wal_path)
      return database;
  }
  return nullptr;
}

void GuardedDatabase::WalOpened() {
  may_open_wal_ = std::thread::id();
  has_wal_ = true;
  uses_index_ = false;
}

// In WAL mode the higher locks are taken only to leave it, to bypass the shared locks, or to delete the WAL.
int GuardedDatabase::Lock(int level) {
  if (level >= SQLITE_LOCK_RESERVED) {
    if (link_.Look() != Verdict::kOff) return SQLITE_READONLY;
    stage_ = Stage::kExempt;
  }
  const int result = real_->xLock(file_, level);
  if (result == SQLITE_OK && !has_wal_) may_open_wal_ = std::this_thread::get_id();
  return result;
}

int GuardedDatabase::Unlock(int level) {
  if (level == SQLITE_LOCK_NONE) may_open_wal_ = std::thread::id();
  return real_->xUnlock(file_, level);
}

int GuardedDatabase::LockSlots(int slot, int count, int flags) {
  if (!std::exchange(uses_index_, true)) files_.NoteWal();
  const bool locking = (flags & SQLITE_SHM_LOCK) != 0, exclusive = (flags & SQLITE_SHM_EXCLUSIVE) != 0;
  const bool write_lock = slot == kWriteLockSlot && exclusive,
             read_mark = slot >= kFirstReadSlot && !exclusive;
  if (write_lock && !locking) BeforeWriteUnlock();
  if (read_mark && !locking) BeforeReadUnlock();
  const int result = write_lock && locking  ? TakeWriteLock(count, flags)
                     : read_mark && locking ? TakeReadMark(slot, count, flags)
                                            : real_->xShmLock(file_, slot, count, flags);
  if (slot == kCheckpointSlot && exclusive) checkpointing_ = locking && result == SQLITE_OK;
  if (write_lock) has_written_ = !locking && read_slot_;
  if (read_mark && !locking && std::exchange(has_written_, false)) WaitOutHold();
  just_read_index_ = false;
  return result;
}

void GuardedDatabase::WaitOutHold() {
  if (char* const index = MapIndex())
    WriterHold(*reinterpret_cast<std::uint32_t*>(index + WriterHold::kOffset)).WaitOut();
}

// Recovery and checkpoints take this lock too, and need no daemon. Neither holds a read mark; a checkpoint
// holds its own lock, and recovery has just found the index's header invalid.
//
// A pause is waited out before locking, since the daemon may need the lock to end it.
int GuardedDatabase::TakeWriteLock(int count, int flags) {
  commit_frame_ = 0;
  stage_ = Stage::kUnjudged;
  const bool transaction = read_slot_ || !(checkpointing_ || just_read_index_);
  const int result = transaction && !Admit(link_.LookPastPause())
                         ? SQLITE_READONLY
                         : real_->xShmLock(file_, kWriteLockSlot, count, flags);
  if (result != SQLITE_OK) stage_ = Stage::kNone;
  return result;
}

// Only a transaction takes a read mark under the write lock, whatever that lock seemed to be for.
int GuardedDatabase::TakeReadMark(int slot, int count, int flags) {
  if (stage_ == Stage::kUnjudged && !Admit(link_.Look())) return SQLITE_READONLY;
  const int result = real_->xShmLock(file_, slot, count, flags);
  if (result == SQLITE_OK) read_slot_ = slot;
  return result;
}

bool GuardedDatabase::Admit(Verdict verdict) {
  const bool allowed = verdict == Verdict::kAllowed && SeesEverything() && files_.InPlace();
  if (!allowed && verdict != Verdict::kOff) return false;
  stage_ = allowed ? Stage::kAdmitted : Stage::kExempt;
  return true;
}

int GuardedDatabase::BeforeCommitFrame(std::int64_t frame, bool reportable) {
  // It is too late to refuse. SQLite writes the frame again to mend checksums, and without powersafe
  // overwrite it pads with copies, each of which the daemon counts as a commit.
  if (commit_frame_ != 0) {
    if (stage_ == Stage::kCommitting && frame > commit_frame_) ++link_.page().commits_begun;
    commit_frame_ = std::max(commit_frame_, frame);
    return SQLITE_OK;
  }
  const std::uint64_t admitting_run = link_.run();
  const Verdict verdict = link_.Look();
  const bool admitted = std::exchange(stage_, Stage::kNone) == Stage::kAdmitted;
  if (verdict == Verdict::kOff) {
    stage_ = Stage::kExempt;
  } else {
    const bool still_admitted =
        admitted ? link_.run() == admitting_run : SeesEverything() && files_.InPlace();
    if (verdict == Verdict::kRefused || !still_admitted || !reportable) return SQLITE_READONLY;
    stage_ = Stage::kCommitting;
    before_commit_ = ReadIndexHeader();
    ++link_.page().commits_begun;
  }
  commit_frame_ = frame;
  return SQLITE_OK;
}

// A transaction that changed nothing takes a ticket too: it may be the retry of a commit that no standby
// has. Taken under the lock, no ticket can come after the daemon's fence.
void GuardedDatabase::BeforeWriteUnlock() {
  if (stage_ == Stage::kUnjudged) stage_ = Stage::kNone;
  if (stage_ != Stage::kAdmitted && stage_ != Stage::kCommitting) return;
  at_unlock_ = ReadIndexHeader();
  Page& page = link_.page();
  page.commits_ended = page.commits_begun.load();
  ticket_ = ++page.tickets;
  stage_ = Stage::kUnlocked;
}

// If a shim has kept COMMIT_PHASETWO to itself, this is the last chance to wait. No error can be reported
// from here, so the connection writes no more.
void GuardedDatabase::BeforeReadUnlock() {
  if (stage_ == Stage::kUnlocked && !heard_commit_ && commit_frame_ != 0 &&
      at_unlock_.commits != before_commit_.commits) {
    missed_commit_ = true;
    EndCommit();
  }
  read_slot_.reset();
}

int GuardedDatabase::Control(int operation, void* argument) {
  hears_controls_ = true;  // SQLite sends some as it opens a database.
  if (operation == SQLITE_FCNTL_PRAGMA && AnswerPragma(static_cast<char**>(argument))) return SQLITE_OK;
  if (operation == SQLITE_FCNTL_COMMIT_PHASETWO) {
    heard_commit_ = true;
    if (!EndCommit()) return SQLITE_IOERR_FSYNC;
  }
  return real_->xFileControl(file_, operation, argument);
}

bool GuardedDatabase::EndCommit() {
  BeforeWriteUnlock();  // In exclusive locking mode there was no unlock.
  commit_frame_ = 0;
  const Stage stage = std::exchange(stage_, Stage::kNone);
  if (stage == Stage::kUnlocked) return AwaitAcknowledgement();
  // A transaction whose beginning the guard did not see has no ticket.
  return stage == Stage::kExempt || link_.Look() == Verdict::kOff;
}

bool GuardedDatabase::AwaitAcknowledgement() {
  const Answer answer = link_.AwaitAcknowledgement(ticket_, files_);
  if (answer != Answer::kFromLaterRun) return answer == Answer::kFromSameRun;
  // That run vouches for what it found, and anything may have happened to the files before it began.
  if (!files_.InPlace()) return false;
  // Any read mark but the first keeps the WAL from restarting. The first reads nothing from the WAL.
  if (read_slot_ == kFirstReadSlot || at_unlock_.last_frame == 0) return true;
  const IndexHeader now = ReadIndexHeader();
  return now.salts == at_unlock_.salts && now.last_frame >= at_unlock_.last_frame &&
         files_.WalHolds(at_unlock_);
}

char* GuardedDatabase::MapIndex() {
  void volatile* region = nullptr;
  if (uses_index_) real_->xShmMap(file_, 0, kIndexRegionBytes, 0, &region);
  return static_cast<char*>(const_cast<void*>(region));
}

IndexHeader GuardedDatabase::ReadIndexHeader() {
  IndexHeader header{};
  if (const char* const index = MapIndex()) std::memcpy(&header, index, sizeof header);
  return header;
}

// `words` are the result, the pragma's name and its argument.
bool GuardedDatabase::AnswerPragma(char** words) {
  if (::strcasecmp(words[1], "redoubt_guard") != 0) return false;
  static constexpr const char* kNames[] = {"off", "refusing", "paused", "writable"};
  const Verdict verdict = link_.Peek();
  const char* name = kNames[static_cast<int>(verdict)];
  if (verdict != Verdict::kOff && !files_.InPlace()) name = "stale";
  if (verdict != Verdict::kOff && !SeesEverything()) name = "unsupported";
  words[0] = print_("%s", name);
  return true;
}

}  // namespace redoubt::guard
