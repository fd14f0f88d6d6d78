// Preloaded into several programs, this cuts their power at one of their writes or flushes. The file that
// REDOUBT_POWER_CUT names holds an i32 that counts those calls down, and then the mount points of some ext4
// file systems, each ended by a zero byte. At 0 these forget all that was not flushed.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <cstring>

namespace {

struct Fuse {
  std::atomic<std::int32_t> calls_left;
  std::array<char, 4092> mount_points;
};

Fuse* MapFuse() {
  const char* const path = std::getenv("REDOUBT_POWER_CUT");
  const int file = path == nullptr ? -1 : ::open(path, O_RDWR | O_CLOEXEC);
  void* const memory = ::mmap(nullptr, sizeof(Fuse), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (memory == MAP_FAILED) std::abort();
  ::close(file);
  return static_cast<Fuse*>(memory);
}

Fuse* const fuse = MapFuse();

void CountCall() {
  constexpr unsigned long kExt4Shutdown = _IOR('X', 125, std::uint32_t);
  constexpr std::uint32_t kWithoutFlushing = 2;
  const std::int32_t left = fuse == nullptr ? 1 : --fuse->calls_left;
  if (left > 0) return;
  for (const char* path = fuse->mount_points.data(); left == 0 && *path != 0; path += std::strlen(path) + 1) {
    if (::ioctl(::open(path, O_RDONLY), kExt4Shutdown, &kWithoutFlushing) != 0) std::abort();
  }
  if (left == 0) ::raise(SIGKILL);
  for (;;) ::pause();  // Until the test ends it. Dying at once could take the thread above with it.
}

template <typename... Arguments>
auto CountAndCall(const char* name, Arguments... arguments) {
  CountCall();
  return reinterpret_cast<ssize_t (*)(Arguments...)>(::dlsym(RTLD_NEXT, name))(arguments...);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" int fsync(int file) { return static_cast<int>(CountAndCall("fsync", file)); }

extern "C" int fdatasync(int file) { return static_cast<int>(CountAndCall("fdatasync", file)); }

extern "C" ssize_t pwrite(int file, const void* bytes, size_t count, off_t offset) {
  return CountAndCall("pwrite", file, bytes, count, offset);
}

extern "C" ssize_t pwrite64(int file, const void* bytes, size_t count, off64_t offset) {
  return CountAndCall("pwrite64", file, bytes, count, offset);
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
