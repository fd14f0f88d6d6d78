#include "daemon_link.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>

namespace redoubt::guard {
namespace {

// Neither a killed daemon nor a deleted file wakes anyone, so waiters look this often.
constexpr std::chrono::milliseconds kWaitSlice(20);

}  // namespace

Verdict DaemonLink::Look() {
  struct stat info{};
  if (::stat(path_.c_str(), &info) != 0) {
    const bool absent = errno == ENOENT || errno == ENAMETOOLONG;
    Unmap();
    return absent ? Verdict::kOff : Verdict::kRefused;
  }
  if (info.st_ino != inode_ || info.st_size != kFileBytes) Unmap();
  if (page_ == nullptr && !Map()) return Verdict::kRefused;
  if (!DaemonLives()) return Verdict::kRefused;

  run_ = page_->run;
  tenure_ = page_->tenure;
  const Mode mode = page_->mode;
  if (mode == Mode::kPaused) return Verdict::kPaused;
  return mode == Mode::kAllowing && BootNow() < page_->expiry.load() ? Verdict::kAllowed : Verdict::kRefused;
}

Verdict DaemonLink::LookPastPause() {
  Verdict verdict = Look();
  if (verdict != Verdict::kPaused) return verdict;
  const BootTime deadline = BootNow() + page_->begin_timeout.load();
  for (; verdict == Verdict::kPaused; verdict = Look()) {
    if (BootNow() >= deadline) return Verdict::kRefused;
    const std::uint32_t seen = page_->changes;
    if (page_->mode == Mode::kPaused) page_->AwaitChange(seen, kWaitSlice);
  }
  return verdict;
}

Answer DaemonLink::AwaitAcknowledgement(std::uint64_t ticket, const OpenFiles& files) {
  const BootTime start = BootNow(), timeout = page_->commit_timeout;
  BootTime looked = start;
  for (bool rung = false;;) {
    rung = rung || Ring();  // Once is enough: a new run looks at the tickets unasked.
    const std::uint32_t seen = page_->changes;
    const BootTime now = BootNow();
    // Read first, so that what was acknowledged just before the end still counts.
    bool hopeless = page_->epoch == 0 || (timeout != BootTime() && now - start >= timeout);
    if (now - looked >= kWaitSlice) {
      looked = now;
      hopeless = hopeless || InodeAt(path_) != inode_ || !files.InPlace();
    }
    const bool acknowledged = page_->acknowledged >= ticket;
    // Read last: in another tenure, the commit may have been undone before anything was acknowledged.
    if (page_->tenure != tenure_) return Answer::kNone;
    if (acknowledged) return page_->run == run_ ? Answer::kFromSameRun : Answer::kFromLaterRun;
    if (hopeless) return Answer::kNone;
    page_->AwaitChange(seen, kWaitSlice);
  }
}

bool DaemonLink::Ring() const { return ::pwrite(fd_, "", 1, kDoorbellByte) == 1; }

bool DaemonLink::Map() {
  fd_ = ::open(path_.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW);
  if (fd_ >= 0 && fd_ <= STDERR_FILENO) {
    // The application has closed a standard stream, and would print into the page.
    const int low = fd_;
    fd_ = ::fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    ::close(low);
  }
  struct stat info{};
  if (fd_ >= 0 && ::fstat(fd_, &info) == 0 && info.st_size == kFileBytes) {
    void* mapping = ::mmap(nullptr, kFileBytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd_, 0);
    if (mapping != MAP_FAILED) page_ = static_cast<Page*>(mapping);
  }
  inode_ = info.st_ino;
  if (page_ == nullptr || page_->magic != kMagic) Unmap();
  return page_ != nullptr;
}

void DaemonLink::Unmap() {
  if (page_ != nullptr) ::munmap(page_, kFileBytes);
  if (fd_ >= 0) ::close(fd_);
  page_ = nullptr;
  fd_ = -1;
}

bool DaemonLink::DaemonLives() const {
  struct flock lock = LockOn(kAliveByte);
  return ::fcntl(fd_, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_WRLCK;
}

}  // namespace redoubt::guard
