// The few messages of dqlite's wire protocol that the workloads need; Debian has no C client for it.
// A message is little-endian 8-byte words: a header (u32 words in the body, u8 type), then the body.
// Text ends with a NUL and is padded to a word.
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sqlite3.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstring>
#include <sstream>
#include <system_error>
#include <vector>

#include "connection.h"

namespace bench {
namespace {

using Words = std::vector<std::uint64_t>;

enum class Request : std::uint64_t {
  kLeader = 0,
  kClient = 1,
  kOpen = 3,
  kPrepare = 4,
  kExec = 5,
  kQuery = 6
};
constexpr std::uint64_t kProtocolVersion = 1, kFailureResponse = 0, kEndOfRows = ~0ULL;
constexpr std::size_t kWordBytes = sizeof(std::uint64_t);

void AppendText(Words& words, const std::string& text) {
  const std::size_t start = words.size();
  words.resize(start + text.size() / kWordBytes + 1);
  std::memcpy(&words[start], text.c_str(), text.size() + 1);
}

std::string TextAt(const Words& words, std::size_t index) {
  return reinterpret_cast<const char*>(&words.at(index));
}

class DqliteSocket {
 public:
  DqliteSocket() : fd_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {}
  DqliteSocket(const DqliteSocket&) = delete;
  ~DqliteSocket() { close(fd_); }

  void ConnectTo(std::uint16_t port) const {
    const sockaddr_in address{
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    const int on = 1;
    Require(setsockopt(fd_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0);
    Require(connect(fd_, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
  }

  void Send(const Words& words) const {
    const std::size_t bytes = words.size() * kWordBytes;
    Require(send(fd_, words.data(), bytes, MSG_NOSIGNAL) == static_cast<ssize_t>(bytes));
  }

  Words Receive(std::size_t count) const {
    Words words(count);
    Require(recv(fd_, words.data(), count * kWordBytes, MSG_WAITALL) ==
            static_cast<ssize_t>(count * kWordBytes));
    return words;
  }

 private:
  static void Require(bool succeeded) {
    if (!succeeded) throw std::system_error(errno, std::generic_category(), "no connection to dqlite");
  }

  int fd_;
};

class DqliteConnection final : public Connection {
 public:
  explicit DqliteConnection(const std::string& port) {
    socket_.ConnectTo(std::stoi(port));
    socket_.Send({kProtocolVersion});
    if (!TextAt(Call(Request::kLeader, {0}), 1).ends_with(":" + port))
      throw std::runtime_error("not the leader");
    Call(Request::kClient, {0});
    Words open;
    AppendText(open, "bench");
    open.push_back(0);
    AppendText(open, "volatile");
    database_ = static_cast<std::uint32_t>(Call(Request::kOpen, open).at(0));
  }

  Statement Prepare(const std::string& sql) override {
    Words body{database_};
    AppendText(body, sql);
    statements_.push_back({Call(Request::kPrepare, body).at(0), sql.starts_with("SELECT")});
    return statements_.size() - 1;
  }

  // Up to seven parameters, whose count and types then fit in one word.
  std::int64_t Run(Statement statement, Parameters parameters) override {
    const auto [handle, is_query] = statements_[statement];
    Words body{handle};
    if (parameters.size() > 0) {
      std::uint64_t types = parameters.size();
      for (std::size_t i = 1; i <= parameters.size(); ++i) types |= std::uint64_t{SQLITE_INTEGER} << (8 * i);
      body.push_back(types);
      body.insert(body.end(), parameters.begin(), parameters.end());
    }
    const Words reply = Call(is_query ? Request::kQuery : Request::kExec, body);
    if (!is_query) return 0;
    // The column count and the one column's name; then each row's types and values.
    const std::size_t row = 2 + TextAt(reply, 1).size() / kWordBytes;
    return reply.at(row) == kEndOfRows ? 0 : static_cast<std::int64_t>(reply.at(row + 1));
  }

 private:
  struct Prepared {
    std::uint64_t handle;  // The database's number and the statement's.
    bool is_query;
  };

  Words Call(Request request, Words body) {
    body.insert(body.begin(), body.size() | static_cast<std::uint64_t>(request) << 32);
    socket_.Send(body);
    const std::uint64_t header = socket_.Receive(1)[0];
    Words reply = socket_.Receive(static_cast<std::uint32_t>(header));
    if ((header >> 32 & 0xff) != kFailureResponse) return reply;
    if ((reply.at(0) & 0xff) == SQLITE_BUSY) throw Busy(TextAt(reply, 1));
    throw std::runtime_error(TextAt(reply, 1));
  }

  DqliteSocket socket_;
  std::uint64_t database_ = 0;
  std::vector<Prepared> statements_;
};

}  // namespace

std::unique_ptr<Connection> ConnectDqlite(const std::string& target) {
  std::istringstream ports(target);
  std::string reasons;
  for (std::string port; std::getline(ports, port, ',');) {
    try {
      return std::make_unique<DqliteConnection>(port);
    } catch (const std::runtime_error& error) {
      reasons += "; " + port + ": " + error.what();
    }
  }
  throw std::runtime_error("no dqlite node leads" + reasons);
}

}  // namespace bench
