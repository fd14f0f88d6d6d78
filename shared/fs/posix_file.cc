#include "shared/fs/posix_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shared/base/error.h"

namespace redoubt {
namespace {

std::optional<FileIdentity> Identify(int fd, const char* name, const Path& path) {
  struct statx info {};
  if (::statx(fd, name, AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &info) != 0) {
    if (errno == ENOENT) return std::nullopt;
    throw SystemError("examine", path.native());
  }
  return FileIdentity{info.stx_ino, info.stx_btime.tv_sec * 1'000'000'000ULL + info.stx_btime.tv_nsec};
}

}  // namespace

std::optional<FileIdentity> IdentifyFile(const Path& path) { return Identify(AT_FDCWD, path.c_str(), path); }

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

FileIdentity PosixFile::Identity() const { return Identify(fd_, "", path_).value(); }

}  // namespace redoubt
