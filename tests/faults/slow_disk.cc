// Preloaded into any program, this makes its disk slow. The file that REDOUBT_SLOW_DISK names holds two
// little-endian u32s, which may be changed at any time: the microseconds to add to each flush, and to each
// positioned write.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <ctime>

namespace {

enum Operation : std::size_t { kFlush, kWrite };
using Delays = std::array<std::atomic<std::uint32_t>, 2>;

const Delays* MapDelays() {
  const char* const path = std::getenv("REDOUBT_SLOW_DISK");
  const int file = path == nullptr ? -1 : ::open(path, O_RDONLY | O_CLOEXEC);
  void* const memory = ::mmap(nullptr, sizeof(Delays), PROT_READ, MAP_SHARED, file, 0);
  if (memory == MAP_FAILED) std::abort();  // A measurement without the delay would be a false one.
  ::close(file);
  return static_cast<const Delays*>(memory);
}

const Delays* const delays = MapDelays();

void Delay(Operation operation) {
  const std::uint32_t microseconds = delays == nullptr ? 0 : (*delays)[operation].load();
  if (microseconds == 0) return;
  const int error = errno;
  ::prctl(PR_SET_TIMERSLACK, 1000);  // Or the kernel would add 50 µs of its own.
  timespec left{microseconds / 1000000, microseconds % 1000000 * 1000L};
  while (::nanosleep(&left, &left) != 0) continue;
  errno = error;
}

template <typename Function>
Function* Original(const char* name) {
  return reinterpret_cast<Function*>(::dlsym(RTLD_NEXT, name));
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" int fsync(int file) {
  static auto* const original = Original<int(int)>("fsync");
  Delay(kFlush);
  return original(file);
}

extern "C" int fdatasync(int file) {
  static auto* const original = Original<int(int)>("fdatasync");
  Delay(kFlush);
  return original(file);
}

extern "C" ssize_t pwrite(int file, const void* bytes, size_t count, off_t offset) {
  static auto* const original = Original<ssize_t(int, const void*, size_t, off_t)>("pwrite");
  Delay(kWrite);
  return original(file, bytes, count, offset);
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
