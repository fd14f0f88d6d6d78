// On Linux, ignore_noninstrumented_modules ignores what the C library does for every caller, us included. The
// linker's --wrap sends our calls here, and no library's, so that they count as accesses again.
#include <cstddef>

extern "C" {

void __tsan_read_range(const void* start, std::size_t bytes);
void __tsan_write_range(void* start, std::size_t bytes);
void* __real_memmove(void* to, const void* from, std::size_t bytes);
void* __real_memset(void* to, int byte, std::size_t bytes);
int __real_memcmp(const void* one, const void* other, std::size_t bytes);
void __real__ZdlPvm(void* object, std::size_t bytes);

void* __wrap_memmove(void* to, const void* from, std::size_t bytes) {
  __tsan_read_range(from, bytes);
  __tsan_write_range(to, bytes);
  return __real_memmove(to, from, bytes);
}

void* __wrap_memcpy(void* to, const void* from, std::size_t bytes) { return __wrap_memmove(to, from, bytes); }

void* __wrap_memset(void* to, int byte, std::size_t bytes) {
  __tsan_write_range(to, bytes);
  return __real_memset(to, byte, bytes);
}

int __wrap_memcmp(const void* one, const void* other, std::size_t bytes) {
  __tsan_read_range(one, bytes);
  __tsan_read_range(other, bytes);
  return __real_memcmp(one, other, bytes);
}

// operator delete(void*, size_t)
void __wrap__ZdlPvm(void* object, std::size_t bytes) {
  if (object != nullptr) __tsan_write_range(object, bytes);
  __real__ZdlPvm(object, bytes);
}

}  // extern "C"
