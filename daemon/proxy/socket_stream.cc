#include "daemon/proxy/socket_stream.h"

#include <poll.h>

#include <boost/asio/redirect_error.hpp>
#include <boost/asio/write.hpp>

namespace redoubt::proxy {
namespace {

using boost::system::error_code;

// Reads grow while they are filled, so that a waiting connection holds little memory.
constexpr std::size_t kReadBytesMin = 4 << 10, kReadBytesMax = 64 << 10;

class SocketStream : public ByteStream {
 public:
  SocketStream(Socket socket, std::optional<Tcp::endpoint> target)
      : socket_(std::move(socket)), target_(std::move(target)) {
    if (!target_) SendAtOnce();
  }

  Async<bool> Open() override {
    if (!target_) co_return true;
    error_code error;
    co_await socket_.async_connect(*target_, asio::redirect_error(kAwait, error));
    // On loopback, a socket may be given the very port on which nothing listens yet, and connect to itself.
    if (error || socket_.local_endpoint(error) == *target_) {
      Abort();
      co_return false;
    }
    target_.reset();
    SendAtOnce();
    co_return true;
  }

  Async<Reading> Read(Buffer& buffer) override {
    error_code error;
    const std::size_t count =
        co_await socket_.async_read_some(buffer.prepare(read_bytes_), asio::redirect_error(kAwait, error));
    buffer.commit(count);
    read_bytes_ = std::clamp(2 * count, kReadBytesMin, kReadBytesMax);
    co_return !error ? Reading::kSome : error == asio::error::eof ? Reading::kEnd : Reading::kFailed;
  }

  Async<bool> Write(std::string_view bytes) override {
    const ssize_t sent =
        ::send(socket_.native_handle(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    bytes.remove_prefix(std::max<ssize_t>(sent, 0));
    if (bytes.empty()) co_return true;
    error_code error;
    co_await asio::async_write(socket_, asio::buffer(bytes), asio::redirect_error(kAwait, error));
    co_return !error;
  }

  void FinishWriting() override { ::shutdown(socket_.native_handle(), SHUT_WR); }

  void Interrupt() override {
    error_code ignored;
    std::ignore = socket_.cancel(ignored);
  }

  void FailIfDropped(bool fails) override {
    error_code ignored;
    std::ignore = socket_.set_option(asio::socket_base::linger(fails, 0), ignored);
  }

  void Abort() override {
    FailIfDropped(true);
    error_code ignored;
    std::ignore = socket_.close(ignored);
  }

  bool HasEnded() override { return Shows(POLLRDHUP); }
  bool IsQuiet() override { return !Shows(POLLIN); }

 private:
  void SendAtOnce() {
    error_code ignored;
    std::ignore = socket_.set_option(Tcp::no_delay(true), ignored);
  }

  bool Shows(short event) {
    pollfd watched{socket_.native_handle(), event, 0};
    return !socket_.is_open() || ::poll(&watched, 1, 0) != 0;
  }

  Socket socket_;
  std::optional<Tcp::endpoint> target_;  // Until it is open.
  std::size_t read_bytes_ = kReadBytesMin;
};

}  // namespace

std::unique_ptr<ByteStream> StreamOn(Socket accepted) {
  // A client that vanishes without a word would keep a WebSocket or a stream of events for ever.
  constexpr int kQuietSeconds = 60;
  error_code ignored;
  std::ignore = accepted.set_option(asio::socket_base::keep_alive(true), ignored);
  ::setsockopt(accepted.native_handle(), IPPROTO_TCP, TCP_KEEPIDLE, &kQuietSeconds, sizeof kQuietSeconds);
  return std::make_unique<SocketStream>(std::move(accepted), std::nullopt);
}

std::unique_ptr<ByteStream> StreamTo(const Executor& executor, const Tcp::endpoint& endpoint) {
  return std::make_unique<SocketStream>(Socket(executor), endpoint);
}

}  // namespace redoubt::proxy
