#include "shared/fs/posix_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shared/base/error.h"

namespace redoubt {
namespace {

std::optional<struct statx> Examine(int fd, const char* name, unsigned fields, const Path& path) {
  struct statx info{};
  if (::statx(fd, name, AT_EMPTY_PATH, STATX_INO | STATX_BTIME | fields, &info) == 0) return info;
  if (errno == ENOENT) return std::nullopt;
  throw SystemError("examine", path.native());
}

std::uint64_t Nanoseconds(const statx_timestamp& time) {
  return time.tv_sec * 1'000'000'000ULL + time.tv_nsec;
}

FileIdentity IdentityIn(const struct statx& info) { return {info.stx_ino, Nanoseconds(info.stx_btime)}; }

FileStamp StampIn(const struct statx& info) {
  return {IdentityIn(info), info.stx_size, Nanoseconds(info.stx_mtime)};
}

struct flock RangeOf(short type, std::uint64_t start, std::uint64_t count) {
  return {.l_type = type,
          .l_whence = SEEK_SET,
          .l_start = static_cast<off_t>(start),
          .l_len = static_cast<off_t>(count)};
}

}  // namespace

std::optional<FileIdentity> IdentifyFile(const Path& path) {
  const auto info = Examine(AT_FDCWD, path.c_str(), 0, path);
  return info ? std::optional(IdentityIn(*info)) : std::nullopt;
}

std::optional<FileStamp> StampFile(const Path& path) {
  const auto info = Examine(AT_FDCWD, path.c_str(), STATX_SIZE | STATX_MTIME, path);
  return info ? std::optional(StampIn(*info)) : std::nullopt;
}

PosixFile::PosixFile(Path path, int flags, unsigned mode)
    : path_(std::move(path)), fd_(::open(path_.c_str(), flags | O_CLOEXEC, mode)) {
  if (fd_ < 0) throw SystemError((flags & O_CREAT) != 0 ? "create" : "open", path_.native());
}

PosixFile::~PosixFile() { ::close(fd_); }

std::size_t PosixFile::ReadAt(std::uint64_t offset, std::span<char> out) {
  std::size_t done = 0;
  while (done < out.size()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::pread(fd_, &out[done], out.size() - done, offset + done));
    if (count < 0) throw SystemError("read", path_.native());
    if (count == 0) break;
    done += count;
  }
  return done;
}

void PosixFile::WriteAt(std::uint64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::pwrite(fd_, bytes.data(), bytes.size(), offset));
    if (count < 0) throw SystemError("write", path_.native());
    offset += count;
    bytes.remove_prefix(count);
  }
}

void PosixFile::Truncate(std::uint64_t size) {
  if (::ftruncate(fd_, size) != 0) throw SystemError("resize", path_.native());
}

std::uint64_t PosixFile::Size() {
  const off_t size = ::lseek(fd_, 0, SEEK_END);
  if (size < 0) throw SystemError("examine", path_.native());
  return size;
}

void PosixFile::Sync() {
  if (::fdatasync(fd_) != 0) throw SystemError("flush", path_.native());
}

void PosixFile::StartSync() {
  if (::sync_file_range(fd_, 0, 0, SYNC_FILE_RANGE_WRITE) != 0) throw SystemError("flush", path_.native());
}

bool PosixFile::Lock(int operation) {
  if (TEMP_FAILURE_RETRY(::flock(fd_, operation)) == 0) return true;
  if (errno == EWOULDBLOCK) return false;
  throw SystemError("lock", path_.native());
}

bool PosixFile::LockBytes(short type, std::uint64_t start, std::uint64_t count) {
  struct flock range = RangeOf(type, start, count);
  if (::fcntl(fd_, F_OFD_SETLK, &range) == 0) return true;
  if (errno == EAGAIN || errno == EACCES) return false;
  throw SystemError("lock", path_.native());
}

std::optional<int> PosixFile::HolderOfBytes(std::uint64_t start, std::uint64_t count) const {
  struct flock range = RangeOf(F_WRLCK, start, count);
  if (::fcntl(fd_, F_OFD_GETLK, &range) != 0) throw SystemError("examine the locks of", path_.native());
  return range.l_type == F_UNLCK ? std::nullopt : std::optional<int>(range.l_pid);
}

FileIdentity PosixFile::Identity() const { return IdentityIn(Examine(fd_, "", 0, path_).value()); }

FileStamp PosixFile::Stamp() const {
  return StampIn(Examine(fd_, "", STATX_SIZE | STATX_MTIME, path_).value());
}

std::uint64_t PosixFile::ChangedNanoseconds() const {
  return Nanoseconds(Examine(fd_, "", STATX_CTIME, path_).value().stx_ctime);
}

std::uint32_t PosixFile::LinkCount() const { return Examine(fd_, "", STATX_NLINK, path_).value().stx_nlink; }

}  // namespace redoubt
