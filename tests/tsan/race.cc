// A data race of the kind named, to show that the tests notice it.
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <thread>

int main(int argc, char** argv) {
  const std::string_view kind = argc > 1 ? argv[1] : "";
  auto* const shared = new long;
  std::atomic<bool> written = false;  // Relaxed, so it fixes the order without synchronising.
  std::thread other([&] {
    *shared = 1;
    written.store(true, std::memory_order_relaxed);
  });
  while (!written.load(std::memory_order_relaxed)) std::this_thread::yield();
  if (kind == "store") *shared = 2;
  if (kind == "memcpy") std::memcpy(shared, kind.data(), std::strlen(argv[1]));
  if (kind == "delete") delete shared;
  other.join();
  std::quick_exit(0);
}
