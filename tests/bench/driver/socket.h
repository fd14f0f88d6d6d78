#pragma once

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <system_error>

namespace bench {

class Socket {
 public:
  explicit Socket(int fd = ::socket(AF_INET, SOCK_STREAM, 0)) : fd_(fd) {
    if (fd < 0) throw std::system_error(errno, std::generic_category(), "socket");
    const int on = 1;
    ::setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    ::setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  }
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  ~Socket() { ::close(fd_); }

  int fd() const { return fd_; }

 private:
  int fd_;
};

inline bool AtLoopback(decltype(&::connect) call, const Socket& socket, int port) {
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  return call(socket.fd(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

inline void Listen(const Socket& socket, int port) {
  if (!AtLoopback(::bind, socket, port) || ::listen(socket.fd(), SOMAXCONN) != 0)
    throw std::system_error(errno, std::generic_category(), "listen");
}

}  // namespace bench
