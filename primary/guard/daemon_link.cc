#include "daemon_link.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>

namespace redoubt::guard {
namespace {

// A killed daemon wakes nobody, so waiters look at its lock this often.
constexpr std::chrono::milliseconds kWaitSlice(20);

}  // namespace

Verdict DaemonLink::Look() {
  struct stat info {};
  if (::stat(path_.c_str(), &info) != 0) {
    const bool absent = errno == ENOENT || errno == ENAMETOOLONG;
    Unmap();
    return absent ? Verdict::kOff : Verdict::kRefused;
  }
  if (info.st_ino != inode_ || info.st_size != kFileBytes) Unmap();
  if (page_ == nullptr && !Map()) return Verdict::kRefused;
  if (!DaemonLives()) return Verdict::kRefused;

  run_ = page_->run;
  const Mode mode = page_->mode;
  if (mode == Mode::kPaused) return Verdict::kPaused;
  return mode == Mode::kAllowing && BootNow() < page_->expiry.load() ? Verdict::kAllowed : Verdict::kRefused;
}

Verdict DaemonLink::LookPastPause() {
  Verdict verdict = Look();
  if (verdict != Verdict::kPaused) return verdict;
  const BootTime deadline = BootNow() + page_->timeout.load();
  for (; verdict == Verdict::kPaused; verdict = Look()) {
    if (BootNow() >= deadline) return Verdict::kRefused;
    const std::uint32_t seen = page_->changes;
    if (page_->mode == Mode::kPaused) page_->AwaitChange(seen, kWaitSlice);
  }
  return verdict;
}

bool DaemonLink::AwaitAcknowledgement(std::uint64_t ticket) {
  // If the bell fails, the daemon's next round or the timeout ends the wait.
  [[maybe_unused]] const ssize_t rung = ::pwrite(fd_, "", 1, kDoorbellByte);
  const BootTime deadline = BootNow() + page_->timeout.load();
  while (true) {
    const std::uint32_t seen = page_->changes;
    // Read first, so that what a daemon acknowledged just before it went still counts.
    const bool hopeless = page_->mode == Mode::kClosed || BootNow() >= deadline || !DaemonLives();
    const bool acknowledged = page_->acknowledged >= ticket;
    // Read last: a later run may have undone the commit before it acknowledged anything.
    if (page_->run != run_) return false;
    if (acknowledged || hopeless) return acknowledged;
    page_->AwaitChange(seen, kWaitSlice);
  }
}

bool DaemonLink::Map() {
  fd_ = ::open(path_.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW);
  if (fd_ >= 0 && fd_ <= STDERR_FILENO) {
    // The application has closed a standard stream, and would print into the page.
    const int low = fd_;
    fd_ = ::fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    ::close(low);
  }
  struct stat info {};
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
