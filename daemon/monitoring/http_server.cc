#include "daemon/monitoring/http_server.h"

#include <httplib.h>

#include <semaphore>

#include "daemon/dashboard/assets.h"
#include "daemon/monitoring/checks.h"
#include "daemon/monitoring/cluster_status.h"
#include "daemon/monitoring/metrics.h"
#include "daemon/monitoring/status.h"
#include "shared/base/text.h"

namespace redoubt {
namespace {

constexpr int kHttpConnectionsMax = ThreadsMax(Lane::kCalls) / 2;
constexpr const char* kPlainText = "text/plain; charset=utf-8";

// Serves connections on the process's pool, so that an idle daemon keeps no threads for them.
class PooledConnections : public httplib::TaskQueue {
 public:
  void enqueue(std::function<void()> serve) override {
    free_->acquire();
    Spawn(Lane::kCalls, [free = free_, serve = std::move(serve)] {
      serve();
      free->release();
    });
  }

  void shutdown() override {
    for (int slot = 0; slot < kHttpConnectionsMax; ++slot) free_->acquire();
  }

 private:
  std::shared_ptr<std::counting_semaphore<>> free_ =
      std::make_shared<std::counting_semaphore<>>(kHttpConnectionsMax);
};

void Reply(httplib::Response& response, int status, const std::string& text) {
  response.status = status;
  response.set_content(text, kPlainText);
}

HealthCheck CheckAt(const httplib::Request& request) {
  if (request.path == "/health") return CheckHealthy;
  if (request.path == "/primary") return CheckPrimary;
  if (request.path != "/replica") return nullptr;
  std::optional<Duration> lag_max;
  if (request.has_param("lag")) lag_max = ParseDuration(request.get_param_value("lag"));
  return [lag_max](const v1::DatabaseStatus& database) { return CheckReplica(database, lag_max); };
}

void AnswerRequest(const Node& node, const httplib::Request& request, httplib::Response& response) {
  v1::StatusRequest asked;
  asked.set_database(request.get_param_value("database"));
  const HealthCheck check = CheckAt(request);
  for (const auto& [key, value] : request.params) {
    if (!check || key == "database" || (key == "lag" && request.path == "/replica")) continue;
    throw Error(Fault::kUsage, "this check has no parameter " + key,
                "it takes database=NAME, and /replica also lag=5s");
  }
  response.status = 200;
  try {
    if (check) {
      const Objection objection = CheckAll(node.Status(asked), check);
      Reply(response, objection ? 503 : 200, objection.value_or("ok\n"));
    } else if (request.path == "/status") {
      response.set_content(ToJson(node.Status(asked)), "application/json");
    } else if (request.path == "/cluster") {
      response.set_content(ToJson(GatherClusterStatus(node, asked.database())), "application/json");
    } else if (request.path == "/metrics") {
      response.set_content(MetricsText(node.Status(asked)), "text/plain; version=0.0.4; charset=utf-8");
    } else if (const Asset* asset = FindAsset(request.path)) {
      response.set_content(asset->content.data(), asset->content.size(), asset->content_type);
    } else {
      Reply(response, 404, "no such page; try /, /status, /metrics, /health, /primary or /replica?lag=5s\n");
    }
  } catch (const Error& error) {
    Reply(response, !check && error.fault() == Fault::kUsage ? 404 : 503, Printable(error.what()) + '\n');
  }
}

}  // namespace

HttpServer::HttpServer(const std::string& address, const Node& node)
    : server_(std::make_unique<httplib::Server>()) {
  server_->new_task_queue = [] { return new PooledConnections; };
  server_->set_keep_alive_max_count(1);  // A kept connection would hold a thread, and poll.
  server_->set_default_headers({{"Cache-Control", "no-store"},
                                {"X-Content-Type-Options", "nosniff"},
                                {"Content-Security-Policy", "default-src 'self'; img-src 'self' data:"}});
  // Before routing, so that no request's body is ever read.
  server_->set_pre_routing_handler([&node](const httplib::Request& request, httplib::Response& response) {
    try {
      if (request.method == "GET" || request.method == "HEAD") {
        AnswerRequest(node, request, response);
      } else {
        response.set_header("Allow", "GET, HEAD");
        Reply(response, 405, "redoubt's HTTP is read-only\n");
      }
    } catch (const Error& error) {
      Reply(response, 400, Printable(error.what()) + '\n');
    }
    return httplib::Server::HandlerResponse::Handled;
  });
  // The library's own choice, SO_REUSEPORT, would let two daemons share the port.
  const auto listener = std::make_shared<int>(-1);
  server_->set_socket_options([listener](int socket) {
    const int yes = 1;
    ::setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    *listener = socket;
  });
  HostAndPort bound = HostAndPort::Parse(address);
  const bool any_port = bound.port == 0;
  if (any_port) bound.port = server_->bind_to_any_port(bound.host);
  if (any_port ? bound.port < 0 : !server_->bind_to_port(bound.host, bound.port)) {
    throw Error(
        Fault::kFailed,
        fmt::format("cannot serve HTTP on {}: the port is in use, or the address is not this machine's",
                    address),
        "choose another with --http, or use --http off");
  }
  ::listen(*listener, SOMAXCONN);  // The library asks for a backlog of 5.
  address_ = bound.ToString();
  acceptor_ = std::thread([this] { server_->listen_after_bind(); });
  // Until then, stop() would do nothing.
  while (!server_->is_running()) std::this_thread::sleep_for(100us);
}

HttpServer::~HttpServer() {
  server_->stop();
  acceptor_.join();
}

}  // namespace redoubt
