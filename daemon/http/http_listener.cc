#include "daemon/http/http_listener.h"

#include <sys/resource.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core.hpp>
#include <boost/beast/http.hpp>
#include <boost/url/parse.hpp>
#include <list>
#include <thread>

#include "daemon/config/parameter.h"
#include "shared/base/poll.h"

namespace redoubt {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using Tcp = asio::ip::tcp;
using boost::system::error_code;

constexpr std::size_t kHeaderBytesMax = 16 * 1024;  // A browser sends every cookie of localhost.
constexpr std::size_t kRequestsWaitingMax = 256, kUnsentBytesMax = 32 << 20;
constexpr Duration kRequestPatience = 30s, kReplyPatience = 30s, kLingering = 1s;

// The databases need their descriptors more.
std::size_t ConnectionsMax() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return std::clamp<std::size_t>(limit.rlim_cur / 8, 16, 4096);
}

std::optional<HttpRequest> ParseTarget(std::string_view target) {
  const auto url =
      target.starts_with('/') ? boost::urls::parse_origin_form(target) : boost::urls::parse_uri(target);
  if (!url) return std::nullopt;
  HttpRequest request{url->path().empty() ? "/" : url->path()};
  for (const auto& parameter : url->params(boost::urls::encoding_opts(/*space_as_plus=*/true)))
    request.parameters[parameter.key] = parameter.value;
  return request;
}

class HttpConnection;
using HttpConnections = std::list<std::weak_ptr<HttpConnection>>;

// All of it runs on the listener's thread.
class HttpConnection : public std::enable_shared_from_this<HttpConnection> {
 public:
  struct Context {
    HttpListener::Handler handler;
    HttpConnections connections;   // The one that has waited longest for its client comes first.
    std::size_t unsent_bytes = 0;  // Of the replies that clients have yet to take.
    std::shared_ptr<const int> answering = std::make_shared<int>();
  };

  HttpConnection(Tcp::socket socket, Context& context) : stream_(std::move(socket)), context_(context) {}
  ~HttpConnection() { Unlist(); }

  void Start() {
    place_ = context_.connections.insert(context_.connections.end(), weak_from_this());
    Read();
  }

  bool is_answering() const { return answering_; }

  void Close() {
    Unlist();
    stream_.close();
    DisownReply();
  }

 private:
  void DisownReply() { context_.unsent_bytes -= std::exchange(unsent_bytes_, 0); }

  // Those that have been slowest to take theirs make way.
  void MakeRoomForReply() {
    for (auto next = context_.connections.begin();
         next != context_.connections.end() && context_.unsent_bytes > kUnsentBytesMax;) {
      const std::shared_ptr<HttpConnection> other = (next++)->lock();
      if (other->unsent_bytes_ > 0) other->Close();
    }
    context_.unsent_bytes += unsent_bytes_ = reply_.body().size();
  }

  void Unlist() {
    if (place_) context_.connections.erase(*std::exchange(place_, std::nullopt));
  }

  void Await(Duration patience) {
    if (place_) context_.connections.splice(context_.connections.end(), context_.connections, *place_);
    stream_.expires_after(patience);
  }

  void Read() {
    parser_.emplace();
    parser_->header_limit(kHeaderBytesMax);
    parser_->body_limit(UINT64_MAX);  // None is ever read.
    Await(kRequestPatience);
    http::async_read_header(
        stream_, buffer_, *parser_,
        [self = shared_from_this()](error_code error, std::size_t) { self->Take(error); });
  }

  void Take(error_code error) {
    if (error == http::error::header_limit || error == http::error::buffer_overflow)
      return Refuse(431, "the request's line and headers are over 16 KiB\n");
    const bool is_malformed = error.category() == make_error_code(http::error::bad_target).category() &&
                              error != http::error::end_of_stream;
    if (is_malformed) return Refuse(400, "this is not an HTTP/1.1 request\n");
    if (error) return;
    const auto& header = parser_->get();
    if (header.method() != http::verb::get && header.method() != http::verb::head)
      return Refuse(405, "redoubt's HTTP is read-only\n");
    if (!parser_->is_done()) return Refuse(400, "a request may have no body\n");
    std::optional<HttpRequest> request = ParseTarget({header.target().data(), header.target().size()});
    if (!request) return Refuse(400, "the address is malformed; write special characters as %XX\n");

    const Lane lane = context_.handler.lane(*request);
    answering_ = TrySpawn(
        lane, kRequestsWaitingMax,
        [self = shared_from_this(), request = std::move(*request), share = context_.answering]() mutable {
          HttpReply reply = self->context_.handler.answer(request);
          const auto executor = self->stream_.get_executor();
          asio::post(executor, [self = std::move(self), reply = std::move(reply)]() mutable {
            self->Write(std::move(reply), self->parser_->keep_alive());
          });
        });
    if (!answering_) Refuse(503, "too many requests like this one are waiting; try again\n");
  }

  void Refuse(unsigned status, const char* why) { Write({status, why}, false); }

  void Write(HttpReply reply, bool keep_alive) {
    answering_ = false;
    reply_ = {};
    reply_.result(reply.status);
    reply_.version(parser_->is_header_done() ? parser_->get().version() : 11);
    reply_.keep_alive(keep_alive);
    reply_.set(http::field::content_type, reply.content_type);
    reply_.set(http::field::cache_control, "no-store");
    reply_.set("X-Content-Type-Options", "nosniff");
    reply_.set("Content-Security-Policy", "default-src 'self'; img-src 'self' data:");
    if (reply.status == 405) reply_.set(http::field::allow, "GET, HEAD");
    reply_.content_length(reply.body.size());
    if (parser_->get().method() != http::verb::head) reply_.body() = std::move(reply.body);
    MakeRoomForReply();
    Await(kReplyPatience);
    http::async_write(stream_, reply_,
                      [self = shared_from_this(), keep_alive](error_code error, std::size_t) {
                        self->DisownReply();
                        self->reply_.body() = std::string();
                        self->reply_.body().shrink_to_fit();
                        if (error) return;
                        if (keep_alive) return self->Read();
                        std::ignore = self->stream_.socket().shutdown(Tcp::socket::shutdown_send, error);
                        self->stream_.expires_after(kLingering);
                        self->Drain();
                      });
  }

  // Closing with bytes unread would reset the connection, and the client might never see the reply.
  void Drain() {
    buffer_.clear();
    stream_.async_read_some(buffer_.prepare(kHeaderBytesMax),
                            [self = shared_from_this()](error_code error, std::size_t) {
                              if (!error) self->Drain();
                            });
  }

  boost::beast::tcp_stream stream_;
  Context& context_;
  std::optional<HttpConnections::iterator> place_;
  boost::beast::flat_buffer buffer_{2 * kHeaderBytesMax};
  std::optional<http::request_parser<http::string_body>> parser_;
  http::response<http::string_body> reply_;
  std::size_t unsent_bytes_ = 0;
  bool answering_ = false;
};

}  // namespace

class HttpListener::Service {
 public:
  Service(const HostAndPort& address, Handler handler) : context_{std::move(handler)} {
    const Tcp::endpoint endpoint =
        *Tcp::resolver(io_)
             .resolve(address.host, std::to_string(address.port), Tcp::resolver::passive)
             .begin();
    acceptor_ = Tcp::acceptor(io_, endpoint);
    Accept();
    thread_ = std::thread([this] { io_.run(); });
  }

  ~Service() {
    io_.stop();
    thread_.join();
    AwaitLastUse(context_.answering);
  }

  int port() const { return acceptor_.local_endpoint().port(); }

 private:
  void Accept() {
    acceptor_.async_accept([this](error_code error, Tcp::socket socket) {
      if (error || context_.connections.size() >= connections_max_) CloseLongestIdle();
      if (error) {  // Most likely the descriptors have run out.
        pause_.expires_after(50ms);
        return pause_.async_wait([this](error_code) { Accept(); });
      }
      std::ignore = socket.set_option(Tcp::no_delay(true), error);
      std::make_shared<HttpConnection>(std::move(socket), context_)->Start();
      Accept();
    });
  }

  void CloseLongestIdle() {
    for (const std::weak_ptr<HttpConnection>& listed : context_.connections) {
      const std::shared_ptr<HttpConnection> connection = listed.lock();
      if (!connection->is_answering()) return connection->Close();
    }
  }

  const std::size_t connections_max_ = ConnectionsMax();
  HttpConnection::Context context_;
  asio::io_context io_{1};
  Tcp::acceptor acceptor_{io_};
  asio::steady_timer pause_{io_};
  std::thread thread_;
};

std::string HttpRequest::Parameter(const std::string& name) const {
  const auto found = parameters.find(name);
  return found == parameters.end() ? "" : found->second;
}

HttpListener::HttpListener(const std::string& address, Handler handler) {
  HostAndPort bound = HostAndPort::Parse(address);
  try {
    service_ = std::make_unique<Service>(bound, std::move(handler));
  } catch (const boost::system::system_error&) {
    throw Error(
        Fault::kFailed,
        fmt::format("cannot serve HTTP on {}: the port is in use, or the address is not this machine's",
                    address),
        "choose another with --http, or use --http off");
  }
  bound.port = service_->port();
  address_ = bound.ToString();
}

HttpListener::~HttpListener() = default;

}  // namespace redoubt
