#include "shared/sqlite/database_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <thread>

#include "shared/base/clock.h"

namespace redoubt {
namespace {

constexpr std::string_view kSqliteMagic("SQLite format 3\0", 16);
constexpr int kBusyTimeoutMilliseconds = 2000;
constexpr off_t kSharedLockStart = 0x40000002, kSharedLockBytes = 510;

thread_local const sqlite3_io_methods* real_methods = nullptr;

// A checkpoint that reads the index header during a commit takes the write lock to look again, and the
// application's next transaction could then fail with SQLITE_BUSY. Ours gives up instead.
int LockAnythingButWriting(sqlite3_file* file, int offset, int count, int flags) {
  if (offset == static_cast<int>(WalLock::kWrite) && (flags & SQLITE_SHM_LOCK) != 0) return SQLITE_BUSY;
  return real_methods->xShmLock(file, offset, count, flags);
}

}  // namespace

DatabaseFile::DatabaseFile(const Path& path) : file_(path, O_RDWR) {
  if (!file_.Lock(LOCK_EX | LOCK_NB)) {
    throw Error(Fault::kRefused, fmt::format("another redoubt process is using {}", path.native()),
                "stop it first: a database has one daemon");
  }
  const std::string magic = ReadBytes(file_, 0, kSqliteMagic.size());
  if (!magic.empty() && magic != kSqliteMagic) {
    throw Error(Fault::kDamaged, fmt::format("{} is not an SQLite database", path.native()),
                "check the path; an encrypted database cannot be served");
  }
  connection_.emplace(path, SQLITE_OPEN_READWRITE);
  connection_->Check(sqlite3_db_config(connection_->get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr));
  sqlite3_busy_timeout(connection_->get(), kBusyTimeoutMilliseconds);
  EnterWalMode();

  // While this is held, no connection takes itself for the last, and deletes the -wal as it closes.
  struct flock shared = {
      .l_type = F_RDLCK, .l_whence = SEEK_SET, .l_start = kSharedLockStart, .l_len = kSharedLockBytes};
  if (::fcntl(file_.fd(), F_OFD_SETLK, &shared) != 0) throw SystemError("lock", path.native());
  wal_ = std::make_unique<PosixFile>(WalPath(path), O_RDWR);
  index_ = std::make_unique<WalIndex>(ShmPath(path));
  page_size_ = std::stoul(connection_->QueryText("PRAGMA page_size"));
}

void DatabaseFile::ReadOnce() { connection_->QueryText("PRAGMA schema_version"); }

void DatabaseFile::EnterWalMode() {
  try {
    ReadOnce();
    // Reading has made the -shm if the database is in WAL mode. Asking SQLite would parse the schema.
    if (ReadBytes(file_, kFenceOffset + 1, 1) == "\2" && IdentifyFile(ShmPath(path()))) return;
    if (connection_->QueryText("PRAGMA journal_mode") == "wal") return;
    switched_to_wal_ = connection_->QueryText("PRAGMA journal_mode=WAL") == "wal";
    if (!switched_to_wal_) {
      throw Error(Fault::kRefused, fmt::format("{} cannot be put in WAL mode", path().native()),
                  "keep it on a local file system");
    }
    ReadOnce();
  } catch (const SqliteError& error) {
    if (!error.busy()) throw;
    throw Error(Fault::kFailed, fmt::format("{} is locked by another process", path().native()),
                "redoubt needs a moment without a transaction to switch it to WAL mode, and cannot serve an "
                "application that uses exclusive locking mode");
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
  return header.page_count != 0 ? header.page_count : file_.Size() / page_size_;
}

void DatabaseFile::ReadPage(PageNumber page, FrameNumber frame, std::span<char> out) {
  const std::size_t count = frame == 0
                                ? file_.ReadAt((page - std::uint64_t{1}) * page_size_, out)
                                : wal_->ReadAt(FrameOffset(frame, page_size_) + kFrameHeaderBytes, out);
  if (frame != 0 && count != out.size()) {
    throw Error(Fault::kFailed, fmt::format("{} was cut short by another process", wal_->path().native()));
  }
  std::fill(out.begin() + count, out.end(), '\0');
  if (page == 1 && out[kFenceOffset] == kFenced) out[kFenceOffset] = kUnfenced;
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
  const FrameNumber frame = frames.Get(1);
  const std::string version =
      frame == 0 ? ReadBytes(file_, kFenceOffset, 1)
                 : ReadBytes(*wal_, FrameOffset(frame, page_size_) + kFrameHeaderBytes + kFenceOffset, 1);
  return version == std::string(1, kFenced);
}

bool DatabaseFile::Checkpoint() {
  const std::lock_guard lock(connection_mutex_);
  sqlite3_file* file = nullptr;
  connection_->Check(sqlite3_file_control(connection_->get(), "main", SQLITE_FCNTL_FILE_POINTER, &file));
  real_methods = file->pMethods;
  sqlite3_io_methods methods = *real_methods;
  methods.xShmLock = LockAnythingButWriting;
  file->pMethods = &methods;
  const int code =
      sqlite3_wal_checkpoint_v2(connection_->get(), "main", SQLITE_CHECKPOINT_PASSIVE, nullptr, nullptr);
  file->pMethods = real_methods;
  if ((code & 0xff) == SQLITE_BUSY) return false;
  connection_->Check(code);
  return true;
}

void DatabaseFile::CheckStillInPlace() const {
  for (const PosixFile* open : {&file_, static_cast<const PosixFile*>(wal_.get()), &index_->file()}) {
    const auto named = IdentifyFile(open->path());
    if (named == open->Identity()) continue;
    throw Error(Fault::kFailed,
                fmt::format("{} was {} while in use", open->path().native(), named ? "replaced" : "deleted"));
  }
}

void AdoptPermissions(const Path& file, const Path& replaced, unsigned mode) {
  // Made with that mode, a file shows what the umask leaves of it, and no thread need change that.
  const bool existed = IdentifyFile(replaced).has_value();
  const Path model = existed ? replaced : Path(file.native() + "-mode");
  struct stat wanted {
  }, owner{};
  bool failed = ::fstat(PosixFile(model, O_RDONLY | O_CREAT, (mode | 0600) & 0666).fd(), &wanted) != 0;
  if (!existed) ::unlink(model.c_str());
  failed = failed || ::stat((existed ? replaced : file.parent_path()).c_str(), &owner) != 0 ||
           (::geteuid() == 0 && ::lchown(file.c_str(), owner.st_uid, owner.st_gid) != 0) ||
           ::chmod(file.c_str(), wanted.st_mode & 0777) != 0;
  if (failed) throw SystemError("set the owner and mode of", file.native());
}

}  // namespace redoubt
