#include "daemon/proxy/proxy.h"

#include <sys/resource.h>

#include <boost/asio/redirect_error.hpp>
#include <future>
#include <thread>

#include "daemon/proxy/session.h"
#include "daemon/proxy/tunnel_stream.h"
#include "redoubt/v1/admin.pb.h"
#include "shared/base/guarded.h"
#include "shared/base/poll.h"
#include "shared/base/units.h"

namespace redoubt {
namespace {

using namespace proxy;

// A switchover or a restart of the application takes less.
constexpr Duration kHoldingTolerated = 10s;
// Before it stops, it fails its check and ends each connection after a reply. Otherwise what stands in front
// might send a request just as its connection closes.
constexpr Duration kLeaveTaking = 1200ms;
// Those that are only being told that there are too many.
constexpr std::size_t kSurplusMax = 16;

// Each takes up to two descriptors, and the databases need theirs more.
std::size_t SessionsMax() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return std::clamp<std::size_t>(limit.rlim_cur / 4, 16, 16384);
}

}  // namespace

class Proxy::Service {
 public:
  Service(ProxyOptions options, Doorway& doorway, std::shared_ptr<const Keyring> keyring)
      : options_(std::move(options)),
        switchboard_(executor_, options_, doorway, std::move(keyring)),
        context_{executor_, options_, doorway, switchboard_, sessions_max_ / 2},
        doorway_changes_(doorway.OnChange(watch_.waker())) {
    const HostAndPort address = HostAndPort::Parse(options_.listen);
    try {
      acceptor_ = Acceptor(executor_,
                           *Tcp::resolver(io_)
                                .resolve(address.host, std::to_string(address.port), Tcp::resolver::passive)
                                .begin());
    } catch (const boost::system::system_error& error) {
      throw Error(Fault::kFailed,
                  fmt::format("the proxy cannot listen on {}: {}", options_.listen, error.code().message()),
                  "choose another address with --proxy");
    }
  }

  Waker waker() const { return switchboard_.waker(); }

  std::string Problem() const {
    std::string problem = RoutingProblem();
    if (!problem.empty() || !application_hangs_) return problem;
    return fmt::format(
        "the application has answered none of its requests for {}; SIGUSR1 to the daemon restarts that of "
        "--exec",
        FormatDuration(options_.timeout));
  }

  std::string RoutingProblem() const {
    return Now() > watched_.load() + kHoldingTolerated
               ? "the proxy has stopped making progress; restart the daemon"
               : status_.Get().problem();
  }

  // As of now, unless the proxy's thread is slow to say.
  v1::ProxyStatus Status() const {
    const Instant asked = Now();
    watch_();
    PollUntil(50ms, [&] { return watched_.load() >= asked; });
    v1::ProxyStatus status = status_.Get();
    status.set_problem(RoutingProblem());
    return status;
  }

  void Start() {
    Launch(executor_, Accept());
    Launch(executor_, Tick());
    thread_ = std::thread([this] { io_.run(); });
  }

  void SetDatabases(Databases with_logs, Databases table_replicas) {
    Run([&] { switchboard_.SetDatabases(std::move(with_logs), std::move(table_replicas)); });
  }

  void Stop(Duration patience) {
    bool has_clients = false;
    Run([&] {
      context_.is_leaving = true;
      has_clients = Now() < context_.last_request + 5 * kLeaveTaking;
    });
    if (has_clients) std::this_thread::sleep_for(std::min(kLeaveTaking, patience));
    Run([&] {
      acceptor_.close();
      switchboard_.Close();
    });
    PollUntil(patience, [&] {
      bool is_busy = false;
      Run([&] { is_busy = std::ranges::any_of(context_.sessions, &Session::is_busy); });
      return !is_busy;
    });
  }

  void AddListener(std::shared_ptr<Call> call, bool reads_locally) {
    asio::post(executor_, [this, call = std::move(call), reads_locally] {
      switchboard_.AddListener(call, reads_locally);
    });
  }

  void AddTunnel(std::shared_ptr<Call> call) {
    asio::post(executor_, [this, call = std::move(call)] {
      if (!MakeRoom())
        return call->Fail({Fault::kUnreachable, "the proxy has all the connections that it may"});
      Launch(executor_, Session::Serve(context_, TunnelOn(executor_, call), {}, false));
    });
  }

 private:
  using Acceptor = Tcp::acceptor::rebind_executor<Executor>::other;

  // On the proxy's thread, if there is one yet, and waits.
  void Run(const Callback& work) {
    if (!thread_.joinable()) return work();
    std::packaged_task<void()> task(work);
    std::future<void> done = task.get_future();
    asio::post(executor_, [task = std::move(task)]() mutable { task(); });
    done.get();
  }

  bool MakeRoom() {
    return context_.sessions.size() < sessions_max_ ||
           std::ranges::any_of(context_.sessions, &Session::Evict);
  }

  Async<> Accept() {
    for (Timer pause(executor_); acceptor_.is_open();) {
      boost::system::error_code error;
      Tcp::endpoint peer;
      Socket socket = co_await acceptor_.async_accept(executor_, peer, asio::redirect_error(kAwait, error));
      if (!error) {
        const bool is_surplus = !MakeRoom();
        Launch(executor_, Session::Serve(context_, StreamOn(std::move(socket)),
                                         Caller::At(peer.address(), options_.trusted), is_surplus));
      }
      // An error most likely means that the descriptors have run out.
      if (!error && context_.sessions.size() < sessions_max_ + kSurplusMax) continue;
      pause.expires_after(20ms);
      co_await pause.async_wait(kAwait);
    }
  }

  Async<> Tick() {
    for (Timer timer(executor_);; co_await timer.async_wait(kAwait)) {
      switchboard_.Tick();
      Watch();
      timer.expires_after(kAnnounceEvery);
    }
  }

  void Watch() {
    const Instant start = Now();
    for (Session* const session : context_.sessions) session->Watch();
    v1::ProxyStatus status;
    status.set_address(options_.listen);
    status.set_destination(switchboard_.Destination());
    status.set_connections(context_.sessions.size());
    status.set_held_requests(context_.held);
    status.set_held_replies(switchboard_.held_replies());
    status.set_local_requests(context_.local);
    status.set_forwarded_requests(context_.forwarded);
    status.set_refused_requests(context_.refused);
    status.set_failed_requests(context_.failed);
    if (!status.destination().empty()) last_served_ = Now();
    if (Now() > last_served_ + std::min(kHoldingTolerated, options_.timeout))
      status.set_problem("the proxy has nowhere to send requests: " + switchboard_.Obstacle());
    if (context_.is_leaving) status.set_problem("the daemon is stopping");
    for (const std::string& address : switchboard_.others().WithoutProxy())
      status.add_members_without_proxy(address);
    status_.Exchange(std::move(status));
    application_hangs_ = start - options_.timeout > switchboard_.application().silent_since();
    watched_ = start;
  }

  const ProxyOptions options_;
  const std::size_t sessions_max_ = SessionsMax();
  asio::io_context io_{1};
  const Executor executor_ = io_.get_executor();
  Acceptor acceptor_{executor_};
  Switchboard switchboard_;
  SessionContext context_;
  Summons watch_{executor_, [this] { Watch(); }};
  Subscription doorway_changes_;
  Instant last_served_ = Now();
  Guarded<v1::ProxyStatus> status_;
  std::atomic<Instant> watched_ = Now();
  std::atomic<bool> application_hangs_ = false;
  std::thread thread_;
};

Proxy::Proxy(ProxyOptions options, Doorway& doorway, std::shared_ptr<const Keyring> keyring)
    : service_(std::make_unique<Service>(std::move(options), doorway, std::move(keyring))) {}

Proxy::~Proxy() = default;

void Proxy::Route(Proxy* proxy, Router<>& router) {
  const auto service = [proxy]() -> Service& {
    if (proxy != nullptr) return *proxy->service_;
    throw Error(Fault::kUsage, "another node runs without --proxy", "give every node --proxy and --app");
  };
  router.Keep(method::kListen,
              [service](const v1::ListenRequest& request, const std::shared_ptr<Call>& call) {
                service().AddListener(call, request.reads_locally());
              });
  router.Keep(method::kTunnel, [service](const v1::TunnelBytes&, const std::shared_ptr<Call>& call) {
    service().AddTunnel(call);
  });
}

Waker Proxy::waker() const { return service_->waker(); }

void Proxy::SetDatabases(Databases with_logs, Databases table_replicas) {
  service_->SetDatabases(std::move(with_logs), std::move(table_replicas));
}

void Proxy::Start() { service_->Start(); }

void Proxy::Stop(Duration patience) { service_->Stop(patience); }

std::string Proxy::Problem() const { return service_->Problem(); }

void Proxy::Describe(v1::ProxyStatus& status) const { status = service_->Status(); }

}  // namespace redoubt
