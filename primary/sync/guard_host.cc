#include "primary/sync/guard_host.h"

#include <sys/mman.h>

#include <algorithm>

#include "shared/base/bytes.h"
#include "shared/base/random.h"
#include "shared/fs/access.h"

namespace redoubt {
namespace {

constexpr Duration kDefaultBeginTimeout = 10s;

Path GuardPath(const Path& database) { return database.native() + guard::kSuffix; }

// Null if it is missing, damaged or of another version.
std::unique_ptr<PosixFile> OpenGuardFile(const Path& database) {
  if (!IdentifyFile(GuardPath(database))) return nullptr;
  auto file = std::make_unique<PosixFile>(GuardPath(database), O_RDWR | O_NOFOLLOW);
  const bool valid = file->Size() == guard::kFileBytes &&
                     Load<std::uint64_t>(ReadBytes(*file, 0, sizeof guard::kMagic).data()) == guard::kMagic;
  return valid ? std::move(file) : nullptr;
}

// Durably, so that writes are still refused after a power cut.
std::unique_ptr<PosixFile> CreateGuardFile(const Path& database) {
  std::string page(guard::kFileBytes, '\0');
  StoreAt(page.data(), guard::kMagic);
  const Path path = GuardPath(database);
  WriteFileAtomically(RealFileSystem(), path, page);
  if (auto file = OpenGuardFile(database)) return file;
  throw Error(Fault::kFailed, fmt::format("{} was replaced as soon as it was made", path.native()),
              "stop whatever else writes it");
}

std::shared_ptr<guard::Page> MapPage(const PosixFile& file) {
  void* mapping = ::mmap(nullptr, guard::kFileBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.fd(), 0);
  if (mapping == MAP_FAILED) throw SystemError("map", file.path().native());
  return {static_cast<guard::Page*>(mapping), [](guard::Page* page) { ::munmap(page, guard::kFileBytes); }};
}

void LockGuardByte(const PosixFile& file, off_t byte) {
  struct flock lock = guard::LockOn(byte);
  if (::fcntl(file.fd(), F_OFD_SETLK, &lock) == 0) return;
  if (errno != EAGAIN) throw SystemError("lock", file.path().native());
  throw Error(Fault::kFailed, fmt::format("another daemon holds {}", file.path().native()), "stop it first");
}

}  // namespace

GuardHost::GuardHost(const Path& database, std::uint64_t epoch, Duration timeout)
    : file_(OpenGuardFile(database)) {
  if (!file_) file_ = CreateGuardFile(database);
  LockGuardByte(*file_, guard::kOwnerByte);
  // Whoever may write the database must be able to write its guard file, and nobody else.
  Access access = AccessOf(database);
  access.mode &= 0666;
  GiveAccess(*file_, access);

  page_ = MapPage(*file_);
  page_->mode = guard::Mode::kRefusing;
  page_->run = RandomId();
  if (page_->epoch != epoch) page_->tenure = RandomId();
  page_->epoch = epoch;
  page_->begin_timeout = timeout == Duration() ? kDefaultBeginTimeout : timeout;
  page_->commit_timeout = timeout;
  // After a power cut, the page may be any mixture of its earlier states.
  page_->acknowledged = std::min(page_->acknowledged.load(), page_->tickets.load());
  page_->Announce();
  LockGuardByte(*file_, guard::kAliveByte);
}

GuardHost::~GuardHost() {
  Refuse();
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

void GuardHost::Abandon(const Path& database) {
  const std::unique_ptr<PosixFile> file = OpenGuardFile(database);
  if (!file) return;
  const std::shared_ptr<guard::Page> page = MapPage(*file);
  page->epoch = 0;
  page->Announce();
}

void GuardHost::ContinueIn(std::uint64_t epoch) { page_->epoch = epoch; }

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
