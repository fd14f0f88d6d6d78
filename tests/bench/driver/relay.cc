// A link with a delay, for a kernel that cannot add one to loopback.
#include <poll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <deque>
#include <memory>
#include <string>
#include <thread>

#include "socket.h"
#include "workloads.h"

namespace bench {
namespace {

using RelayClock = std::chrono::steady_clock;

// One direction. An empty piece is the end.
void Carry(const std::shared_ptr<Socket>& from, const std::shared_ptr<Socket>& to,
           RelayClock::duration delay) {
  std::deque<std::pair<RelayClock::time_point, std::string>> pieces;
  std::string buffer(1 << 18, '\0');
  for (bool reading = true, writing = true; writing;) {
    const auto left = pieces.empty() ? std::chrono::hours(1) : pieces.front().first - RelayClock::now();
    if (left <= RelayClock::duration()) {
      const std::string& piece = pieces.front().second;
      writing = ::send(to->fd(), piece.data(), piece.size(), MSG_NOSIGNAL) > 0;
      pieces.pop_front();
      continue;
    }
    pollfd watched{reading ? from->fd() : -1, POLLIN, 0};
    const timespec timeout{left.count() / 1'000'000'000, left.count() % 1'000'000'000};
    if (::ppoll(&watched, 1, &timeout, nullptr) <= 0) continue;
    const ssize_t count = ::read(from->fd(), buffer.data(), buffer.size());
    reading = count > 0;
    pieces.emplace_back(RelayClock::now() + delay, buffer.substr(0, reading ? count : 0));
  }
  ::shutdown(to->fd(), SHUT_WR);
}

}  // namespace

void Relay(int port, int target_port, double delay_seconds) {
  ::prctl(PR_SET_TIMERSLACK, 1000);  // Or the kernel would add 50 µs of its own.
  const auto delay = std::chrono::round<RelayClock::duration>(std::chrono::duration<double>(delay_seconds));
  const Socket listener;
  Listen(listener, port);
  std::fputs("relaying\n", stderr);
  for (;;) {
    const auto near = std::make_shared<Socket>(::accept(listener.fd(), nullptr, nullptr));
    const auto far = std::make_shared<Socket>();
    if (!AtLoopback(::connect, *far, target_port)) continue;
    std::thread(Carry, near, far, delay).detach();
    std::thread(Carry, far, near, delay).detach();
  }
}

}  // namespace bench
