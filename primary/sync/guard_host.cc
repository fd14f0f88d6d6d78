#include "primary/sync/guard_host.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>

#include "shared/base/bytes.h"
#include "shared/base/random.h"

namespace redoubt {
namespace {

Path GuardPath(const Path& database) { return database.native() + guard::kSuffix; }

// Whoever may write the database must be able to write its guard file, and nobody else.
void CopyAccess(const Path& database, const Path& to) {
  struct stat info {};
  if (::stat(database.c_str(), &info) != 0) throw SystemError("examine", database.native());
  // Only root can give a file away; others can at most match the group.
  const uid_t owner = ::geteuid() == 0 ? info.st_uid : static_cast<uid_t>(-1);
  const bool same_group = ::lchown(to.c_str(), owner, info.st_gid) == 0;
  if (::chmod(to.c_str(), info.st_mode & (same_group ? 0666 : 0606)) != 0 && errno != EPERM) {
    throw SystemError("set the mode of", to.native());
  }
}

bool IsGuardFile(const Path& path) {
  if (!IdentifyFile(path)) return false;
  PosixFile file(path, O_RDONLY | O_NOFOLLOW);
  return file.Size() == guard::kFileBytes &&
         Load<std::uint64_t>(ReadBytes(file, 0, sizeof guard::kMagic).data()) == guard::kMagic;
}

// Durably, so that writes are still refused after a power cut.
void CreateGuardFile(const Path& database) {
  std::string page(guard::kFileBytes, '\0');
  StoreAt(page.data(), guard::kMagic);
  PendingFile file(RealFileSystem(), GuardPath(database));
  file.Append(page);
  CopyAccess(database, file.partial_path());
  file.Commit();
}

void LockGuardByte(const PosixFile& file, off_t byte) {
  struct flock lock = guard::LockOn(byte);
  if (::fcntl(file.fd(), F_OFD_SETLK, &lock) == 0) return;
  if (errno != EAGAIN) throw SystemError("lock", file.path().native());
  throw Error(Fault::kFailed, fmt::format("another daemon holds {}", file.path().native()), "stop it first");
}

}  // namespace

GuardHost::GuardHost(const Path& database, Duration timeout) {
  const Path path = GuardPath(database);
  if (!IsGuardFile(path)) CreateGuardFile(database);
  file_ = std::make_unique<PosixFile>(path, O_RDWR | O_NOFOLLOW);
  LockGuardByte(*file_, guard::kOwnerByte);
  CopyAccess(database, path);

  void* mapping = ::mmap(nullptr, guard::kFileBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file_->fd(), 0);
  if (mapping == MAP_FAILED) throw SystemError("map", path.native());
  page_ = static_cast<guard::Page*>(mapping);
  page_->mode = guard::Mode::kRefusing;
  page_->run = RandomId();
  page_->timeout = timeout;
  page_->acknowledged = 0;
  page_->Announce();
  try {
    LockGuardByte(*file_, guard::kAliveByte);
  } catch (const Error&) {
    ::munmap(page_, guard::kFileBytes);
    throw;
  }
}

GuardHost::~GuardHost() {
  SetMode(guard::Mode::kClosed);
  ::munmap(page_, guard::kFileBytes);
  // A child between fork and exec shares the descriptor, so closing it might not release the locks.
  struct flock all = {.l_type = F_UNLCK, .l_whence = SEEK_SET};
  ::fcntl(file_->fd(), F_OFD_SETLK, &all);
}

void GuardHost::Remove(const Path& database) {
  FileSystem& fs = RealFileSystem();
  if (!fs.Exists(GuardPath(database))) return;
  fs.Remove(GuardPath(database));
  fs.SyncFolder(database.parent_path());
}

void GuardHost::Allow(BootTime expiry) {
  page_->expiry = expiry;
  SetMode(guard::Mode::kAllowing);
}

void GuardHost::Pause() { SetMode(guard::Mode::kPaused); }

void GuardHost::Refuse() { SetMode(guard::Mode::kRefusing); }

void GuardHost::SetMode(guard::Mode mode) {
  if (page_->mode.exchange(mode) != mode) page_->Announce();
}

GuardHost::Ticket GuardHost::Tickets() const { return {page_->tickets, page_->commits_ended}; }

void GuardHost::Acknowledge(Ticket ticket) {
  const std::lock_guard lock(mutex_);
  if (ticket.number <= page_->acknowledged) return;
  page_->acknowledged = ticket.number;
  page_->Announce();
}

std::uint64_t GuardHost::CountUnguarded(Ticket before, std::uint64_t captured) {
  const std::lock_guard lock(mutex_);
  if (!commits_matched_) {
    commits_matched_ = before.commits_ended;
    return 0;
  }
  // A guarded commit is counted before it can be seen, so there is never too little to match against.
  const std::uint64_t guarded = std::min(captured, page_->commits_begun - *commits_matched_);
  // Those that had ended and were not captured had failed, and must not excuse later commits.
  commits_matched_ = std::max(*commits_matched_ + guarded, before.commits_ended);
  return captured - guarded;
}

}  // namespace redoubt
