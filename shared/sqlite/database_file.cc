#include "shared/sqlite/database_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <thread>

#include "shared/base/logging.h"
#include "shared/base/poll.h"
#include "shared/base/printed_command.h"
#include "shared/fs/access.h"
#include "shared/sqlite/fence.h"
#include "shared/sqlite/header.h"
#include "shared/sqlite/wal_emptying.h"
#include "shared/sqlite/wal_repair.h"

namespace redoubt {
namespace {

constexpr Duration kLockPatience = 2s;

thread_local const sqlite3_io_methods* real_methods = nullptr;

// A checkpoint that reads the index header during a commit takes the write lock to look again, and the
// application's next transaction could then fail with SQLITE_BUSY. Ours gives up instead.
int LockAnythingButWriting(sqlite3_file* file, int offset, int count, int flags) {
  if (offset == static_cast<int>(WalLock::kWrite) && (flags & SQLITE_SHM_LOCK) != 0) return SQLITE_BUSY;
  return real_methods->xShmLock(file, offset, count, flags);
}

Error LockedDatabase(const Path& path) {
  return {Fault::kFailed, fmt::format("{} is locked by another process", path.native()),
          "redoubt needs a moment without a transaction to switch it to WAL mode, and cannot serve an "
          "application that uses exclusive locking mode"};
}

// The -wal and the -shm will be this user's, and everyone who writes the database must write them too.
void CheckOthersKeepAccess(const Path& path) {
  const Access access = AccessOf(path);
  if (::geteuid() == 0) return;
  const bool needs_group = (access.mode & 022) == 020;
  const bool in_group = access.group == ::getegid() || ::group_member(access.group) != 0;
  if (needs_group && !in_group) {
    throw Error(Fault::kRefused,
                fmt::format("group {} may write {}, but could not write a -wal that this user makes",
                            access.group, path.native()),
                "add this user to that group, or give the file one of this user's groups");
  }
  if (access.owner != ::geteuid() && !OwnerCanWriteOthersFile(access)) {
    throw Error(
        Fault::kRefused,
        fmt::format("user {} owns {} but is not in its group, so could not write a -wal that this user "
                    "makes",
                    access.owner, path.native()),
        "run redoubt as that user");
  }
}

// SQLite would give it this user's own group.
void CreateWithAccessOf(const Path& database, const Path& companion) {
  const Access access = AccessOf(database);
  if (IdentifyFile(companion)) return;
  try {
    GiveAccess(PosixFile(companion, O_RDWR | O_CREAT | O_EXCL, access.mode), access);
  } catch (const Error&) {
    if (!IdentifyFile(companion)) throw;
  }
}

std::string NotInPlace(const Path& path, bool replaced) {
  return fmt::format("{} was {} while in use", path.native(), replaced ? "replaced" : "deleted");
}

}  // namespace

DatabaseFile::DatabaseFile(const Path& path, Use use)
    : file_(path, O_RDWR), identity_(file_.Identity()), writes_(file_) {
  if (use == Use::kSole && !file_.Lock(LOCK_EX | LOCK_NB)) {
    throw Error(Fault::kRefused, fmt::format("another redoubt process is using {}", path.native()),
                "stop it first: a database has one daemon");
  }
  const std::string header = ReadBytes(file_, 0, kDatabaseHeaderBytes);
  if (!header.empty() && (!header.starts_with(kSqliteMagic) || header.size() < kDatabaseHeaderBytes)) {
    throw Error(Fault::kDamaged, fmt::format("{} is not an SQLite database", path.native()),
                "check the path; an encrypted database cannot be served");
  }
  // SQLite would delete that -wal.
  if (header.empty() && StampFile(WalPath(path)).value_or(FileStamp()).size != 0) {
    throw Error(Fault::kDamaged, fmt::format("{} is empty, though its -wal is not", path.native()),
                "put the database back, or move the -wal away");
  }
  CheckOthersKeepAccess(path);
  const bool was_unattended = use == Use::kSole && IsUnattended();
  MendAbandonedWal(path);

  connection_.emplace(path, SQLITE_OPEN_READWRITE);
  connection_->Check(sqlite3_db_config(connection_->get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr));
  sqlite3_busy_timeout(connection_->get(), kLockPatience / 1ms);
  EnterWalMode(!header.empty() && header[kReadVersionOffset] == 2);
  // The connection's own lock would pass for another's, and HoldOpen stands in for it.
  struct flock all = {.l_type = F_UNLCK, .l_whence = SEEK_SET};
  if (::fcntl(file_.fd(), F_SETLK, &all) != 0) throw SystemError("unlock", path.native());

  wal_ = std::make_unique<PosixFile>(WalPath(path), O_RDWR | O_NOFOLLOW);
  index_ = std::make_unique<WalIndex>(ShmPath(path));
  wal_identity_ = wal_->Identity();
  index_identity_ = index_->file().Identity();
  page_size_ = std::stoul(connection_->QueryText("PRAGMA page_size"));
  if (was_unattended && RecoveryKeepsAllFrames(*wal_, *index_)) as_found_ = index_->ReadHeader();
  writes_.TakeSuspicion();  // Entering WAL mode writes the file.
  must_leave_ = use == Use::kSole;
}

DatabaseFile::~DatabaseFile() {
  try {
    if (must_leave_) Leave();
  } catch (const std::exception& error) {
    Say(Level::kWarning, path().stem().native(), fmt::format("the -wal stays: {}", error.what()));
  }
}

void DatabaseFile::ReadOnce() { connection_->QueryText("PRAGMA schema_version"); }

// While this lock is held, no connection takes itself for the last, and deletes the -wal as it closes.
void DatabaseFile::HoldOpen() {
  if (!PollUntil(kLockPatience, [&] { return file_.LockBytes(F_RDLCK, kSharedLockStart, kSharedLockBytes); }))
    throw LockedDatabase(path());
}

// This parses the schema, which a newer SQLite may have written. Under writable_schema, what does not parse
// is passed over; but so is a file that was cut short, which is why it is first read without.
void DatabaseFile::SwitchToWal() {
  ReadOnce();
  connection_->Check(sqlite3_db_config(connection_->get(), SQLITE_DBCONFIG_WRITABLE_SCHEMA, 1, nullptr));
  if (connection_->QueryText("PRAGMA journal_mode") != "wal") {
    switched_to_wal_ = connection_->QueryText("PRAGMA journal_mode=WAL") == "wal";
    if (!switched_to_wal_) {
      throw Error(Fault::kRefused, fmt::format("{} cannot be put in WAL mode", path().native()),
                  "keep it on a local file system");
    }
  }
  connection_->Check(sqlite3_db_config(connection_->get(), SQLITE_DBCONFIG_WRITABLE_SCHEMA, 0, nullptr));
}

void DatabaseFile::EnterWalMode(bool is_in_wal_mode) {
  try {
    if (!is_in_wal_mode) SwitchToWal();
    HoldOpen();
    if (is_in_wal_mode && ReadBytes(file_, kReadVersionOffset, 1) != "\2") throw LockedDatabase(path());
    for (const Path& companion : {WalPath(path()), ShmPath(path())}) CreateWithAccessOf(path(), companion);
    ReadOnce();
  } catch (const SqliteError& error) {
    if (!error.busy()) throw;
    throw LockedDatabase(path());
  }
}

WalIndexHeader DatabaseFile::ReadHeader() {
  for (const Instant deadline = Now() + 30s; Now() < deadline; std::this_thread::sleep_for(50us)) {
    if (const auto header = index_->ReadHeader()) return *header;
    if (index_->Holder(WalLock::kWrite) || index_->ReadHeader()) continue;
    const std::lock_guard lock(connection_mutex_);
    ReadOnce();
  }
  throw Error(Fault::kFailed,
              fmt::format("a process has been halfway through a commit to {} for 30 s", path().native()),
              "resume or end it");
}

PageNumber DatabaseFile::PageCount(const WalIndexHeader& header) {
  if (header.page_count != 0) return header.page_count;
  // An application may have the file grow in chunks, ahead of the database.
  const PageNumber in_file = file_.Size() / page_size_;
  const std::string start = ReadBytes(file_, 0, kDatabaseHeaderBytes);
  const PageNumber stated = start.size() == kDatabaseHeaderBytes ? PageCountIn(start) : 0;
  return stated != 0 ? std::min(stated, in_file) : in_file;
}

void DatabaseFile::ReadPage(PageNumber page, FrameNumber frame, std::span<char> out) {
  const std::size_t count = frame == 0
                                ? file_.ReadAt((page - std::uint64_t{1}) * page_size_, out)
                                : wal_->ReadAt(FrameOffset(frame, page_size_) + kFrameHeaderBytes, out);
  if (frame != 0 && count != out.size()) {
    throw Error(Fault::kFailed, fmt::format("{} was cut short by another process", wal_->path().native()));
  }
  std::fill(out.begin() + count, out.end(), '\0');
  HideFence(page, out);
}

void DatabaseFile::ReadPages(PageNumber first, std::size_t bytes, const FrameMap& frames,
                             PageNumber page_count, std::string& out) {
  const std::size_t count =
      first > page_count ? 0 : std::min<std::size_t>(bytes / page_size_, page_count - first + 1);
  out.resize(count * page_size_);
  if (count == 0) return;
  ReadPage(first, 0, out);
  for (std::size_t at = 0; at < count; ++at) {
    const FrameNumber frame = frames.Get(first + at);
    if (frame != 0) ReadPage(first + at, frame, std::span(out).subspan(at * page_size_, page_size_));
  }
}

bool DatabaseFile::IsFenced(const FrameMap& frames) {
  const std::string header = StoredHeader(frames);
  return header.size() > kFenceOffset && header[kFenceOffset] == kFenced;
}

std::string DatabaseFile::StoredHeader(const FrameMap& frames) {
  const FrameNumber frame = frames.Get(1);
  return frame == 0
             ? ReadBytes(file_, 0, kDatabaseHeaderBytes)
             : ReadBytes(*wal_, FrameOffset(frame, page_size_) + kFrameHeaderBytes, kDatabaseHeaderBytes);
}

bool DatabaseFile::Checkpoint() {
  const std::lock_guard lock(connection_mutex_);
  sqlite3_file* file = nullptr;
  connection_->Check(sqlite3_file_control(connection_->get(), "main", SQLITE_FCNTL_FILE_POINTER, &file));
  real_methods = file->pMethods;
  sqlite3_io_methods methods = *real_methods;
  methods.xShmLock = LockAnythingButWriting;
  writes_.BeginCheckpoints();
  file->pMethods = &methods;
  const int code =
      sqlite3_wal_checkpoint_v2(connection_->get(), "main", SQLITE_CHECKPOINT_PASSIVE, nullptr, nullptr);
  file->pMethods = real_methods;
  writes_.EndCheckpoints();
  if ((code & 0xff) == SQLITE_BUSY) return false;
  connection_->Check(code);
  return true;
}

std::string DatabaseFile::MissingFile() const {
  for (const auto& [file, identity] :
       {std::pair(&file_, identity_), {wal_.get(), wal_identity_}, {&index_->file(), index_identity_}}) {
    if (const auto named = IdentifyFile(file->path()); named != identity)
      return NotInPlace(file->path(), named.has_value());
  }
  return {};
}

void DatabaseFile::CheckStillInPlace() const {
  if (const std::string missing = MissingFile(); !missing.empty()) throw Error(Fault::kFailed, missing);
}

void DatabaseFile::CheckNotReplaced() const {
  for (const auto& [file, identity] : {std::pair(&file_, identity_), {wal_.get(), wal_identity_}}) {
    if (IdentifyFile(file->path()).value_or(identity) != identity)
      throw Error(Fault::kFailed, NotInPlace(file->path(), true));
  }
}

bool DatabaseFile::HasItsOwnWal() const {
  return IdentifyFile(wal_->path()) == wal_identity_ &&
         IdentifyFile(index_->file().path()) == index_identity_;
}

bool DatabaseFile::IsUnattended() const {
  if (file_.HolderOfBytes(kSharedLockStart, kSharedLockBytes)) return false;
  // Connections to a file that has taken its name use its -wal too.
  return IdentifyFile(path()).value_or(identity_) == identity_ ||
         !PosixFile(path(), O_RDONLY).HolderOfBytes(kSharedLockStart, kSharedLockBytes);
}

void DatabaseFile::EntrustToKeeper() {
  if (!kept_) kept_.emplace(path());
}

DatabaseFile::WalClaim DatabaseFile::TryClaimWal() {
  return {wal_is_claimed_.exchange(true) ? nullptr : &wal_is_claimed_,
          [](std::atomic<bool>* claimed) { *claimed = false; }};
}

bool DatabaseFile::Leave() {
  must_leave_ = false;
  if (IdentifyFile(wal_->path()) != wal_identity_) return SaveDeletedWal();
  // With another index in use, ours may not know all of the -wal.
  if (!HasItsOwnWal() || !IsUnattended() || wal_is_orphaned_) return true;
  const WalIndexHeader header = ReadHeader();
  if (header == as_found_ && index_->backfilled() == 0) return true;
  Checkpoint();
  if (index_->backfilled() == header.last_frame) EmptyWalWhole(*this, header);
  return true;
}

// Its frames can still be read through our descriptor, and are of use unless a writer has gone on without
// them.
bool DatabaseFile::SaveDeletedWal() {
  const auto header = index_->ReadHeader();
  if (!header || index_->backfilled() >= header->last_frame) return true;
  if (!HasWalHeaderOf(*wal_, *header))
    return true;  // Ours was spent, and the WAL began anew in another file.
  if (StampFile(wal_->path()).value_or(FileStamp()).size != 0 || !writes_.TrustedStamp()) return false;
  Checkpoint();
  return index_->backfilled() >= header->last_frame;
}

void CheckReplicable(const Path& database) {
  PosixFile file(database, O_RDONLY);
  CheckReplicable(database, ReadBytes(file, 0, kDatabaseHeaderBytes));
}

void CheckReplicable(const Path& database, std::string_view header) {
  constexpr char kChecksumVfsReserve = 8;
  if (header.size() < kDatabaseHeaderBytes || !header.starts_with(kSqliteMagic) ||
      header[kReservedBytesOffset] != kChecksumVfsReserve)
    return;
  throw Error(
      Fault::kRefused,
      fmt::format("{} is made for SQLite's checksum VFS, which changes pages outside of commits, so it "
                  "cannot be replicated",
                  Mention(database.native())),
      fmt::format(
          "redoubt checks every page itself: copy the data into a new database with `sqlite3 {} .dump | "
          "sqlite3 {}`, and stop using that VFS",
          ShellWord(database.native()), ShellWord(database.native() + ".new")));
}

}  // namespace redoubt
