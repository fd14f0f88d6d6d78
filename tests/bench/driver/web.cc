// The least that can stand on either side of an HTTP proxy, so that the proxy's own cost shows.
#include <poll.h>

#include <deque>
#include <list>

#include "connection.h"
#include "socket.h"
#include "timing.h"
#include "workloads.h"

namespace bench {
namespace {

constexpr std::string_view kReply =
    "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 3\r\n\r\nok\n";

struct Peer {
  Peer() = default;
  explicit Peer(int fd) : socket(fd) {}

  // False at the connection's end.
  bool Receive() {
    char bytes[4096];
    const ssize_t count = ::recv(socket.fd(), bytes, sizeof bytes, 0);
    received.append(bytes, std::max<ssize_t>(count, 0));
    return count > 0;
  }

  void Send(std::string_view bytes) {
    received.clear();
    sent = Clock::now();
    ::send(socket.fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  }

  Socket socket;
  std::string received;
  Clock::time_point sent;
};

}  // namespace

void ServeWeb(int port, const std::string& target) {
  const auto connection = Connect(target);
  const Connection::Statement insert = connection->Prepare("INSERT INTO marks VALUES (NULL)");
  const Socket listener;
  Listen(listener, port);
  std::list<Peer> clients;
  for (std::vector<pollfd> watched;;) {
    watched = {{listener.fd(), POLLIN, 0}};
    for (const Peer& client : clients) watched.push_back({client.socket.fd(), POLLIN, 0});
    ::poll(watched.data(), watched.size(), -1);
    std::size_t index = 0;
    clients.remove_if([&](Peer& client) {
      if (watched[++index].revents == 0) return false;
      if (!client.Receive()) return true;
      if (!client.received.ends_with("\r\n\r\n")) return false;
      if (client.received.starts_with("POST")) connection->Run(insert, {});
      client.Send(kReply);
      return false;
    });
    if (watched.front().revents != 0) clients.emplace_back(::accept(listener.fd(), nullptr, nullptr));
  }
}

void LoadWeb(const WebLoadOptions& options) {
  const std::string request = options.method +
                              " / HTTP/1.1\r\nHost: bench\r\nAccept: */*\r\nUser-Agent: bench\r\n" +
                              (options.method == "POST" ? "Content-Length: 7\r\n\r\na=1\r\n\r\n" : "\r\n");
  std::deque<Peer> clients;
  std::vector<pollfd> watched;
  for (unsigned i = 0; i < options.clients; ++i) {
    if (!AtLoopback(::connect, clients.emplace_back().socket, options.port))
      throw std::system_error(errno, std::generic_category(), "connect");
    clients.back().Send(request);
    watched.push_back({clients.back().socket.fd(), POLLIN, 0});
  }
  if (options.says_ready) std::cout << "ready\n" << std::flush;
  std::vector<Seconds> latencies;
  const Clock::time_point start = Clock::now(), end = After(start, options.seconds);
  for (std::size_t open = clients.size(); open > 0;) {
    ::poll(watched.data(), watched.size(), -1);
    for (std::size_t i = 0; i < clients.size(); ++i) {
      Peer& client = clients[i];
      if (watched[i].revents == 0) continue;
      if (!client.Receive()) throw std::runtime_error("a request failed: " + client.received);
      if (!client.received.ends_with("\r\n\r\nok\n")) continue;
      latencies.emplace_back(Clock::now() - client.sent);
      if (Clock::now() < end) {
        client.Send(request);
      } else {
        watched[i].fd = -1;
        --open;
      }
    }
  }
  Print("requests", static_cast<double>(latencies.size()));
  Print("rate", static_cast<double>(latencies.size()) / Seconds(Clock::now() - start).count());
  PrintQuantiles("latency", std::move(latencies));
}

}  // namespace bench
