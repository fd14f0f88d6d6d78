// Channels and servers on gRPC's generic asynchronous API. No other file includes gRPC.
#include <google/protobuf/stubs/logging.h>
#include <grpc/grpc.h>
#include <grpc/grpc_security.h>
#include <grpc/support/log.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <algorithm>
#include <thread>
#include <vector>

#include "shared/base/logging.h"
#include "shared/rpc/call_lanes.h"
#include "shared/rpc/connection_failure.h"
#include "shared/rpc/queued_call.h"

namespace redoubt {
namespace {

constexpr std::pair<Fault, grpc::StatusCode> kStatusCodes[] = {{Fault::kFailed, grpc::INTERNAL},
                                                               {Fault::kUsage, grpc::INVALID_ARGUMENT},
                                                               {Fault::kRefused, grpc::FAILED_PRECONDITION},
                                                               {Fault::kDamaged, grpc::DATA_LOSS},
                                                               {Fault::kUnreachable, grpc::UNAVAILABLE},
                                                               {Fault::kNotKept, grpc::OUT_OF_RANGE},
                                                               {Fault::kCancelled, grpc::CANCELLED}};
// This trailer tells a server's own Error from a status that gRPC made up.
constexpr const char* kOwnErrorTrailer = "redoubt-error";
// Trailers are limited to 8 KiB, and a byte may take three on the wire.
constexpr std::size_t kErrorBytesMax = 2400;

constexpr std::pair<const char*, int> kCommonArguments[] = {
    {GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 8000},
    {GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0},
    {GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, kMessageBytesMax},
    {GRPC_ARG_ENABLE_CHANNELZ, 0}};
constexpr std::pair<const char*, int> kClientArguments[] = {
    {GRPC_ARG_KEEPALIVE_TIME_MS, 6000},  // etcd hangs up on pings that are less than 5 s apart.
    {GRPC_ARG_ENABLE_HTTP_PROXY, 0},
    {GRPC_ARG_ENABLE_RETRIES, 0},
    {GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1},
    {GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1},
    {GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 200},
    {GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 2000},
    {GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 5000}};  // Despite its name, the time limit for connecting.
constexpr std::pair<const char*, int> kServerArguments[] = {
    {GRPC_ARG_KEEPALIVE_TIME_MS, 6000}, {GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0}, {GRPC_ARG_ALLOW_REUSEPORT, 0}};

Fault FaultOf(const grpc::Status& status) {
  const auto* known =
      std::ranges::find(kStatusCodes, status.error_code(), [](auto pair) { return pair.second; });
  return known == std::end(kStatusCodes) ? Fault::kFailed : known->first;
}

// A completion queue, and the thread that runs its completions for as long as anything uses it.
class Pump {
 public:
  using Completion = std::function<void(bool ok)>;
  static void* Tag(Completion completion) { return new Completion(std::move(completion)); }

  // Channels use the newest server's pump: with two, every other event would cost a switch of threads.
  static std::shared_ptr<Pump> Shared(std::unique_ptr<grpc::CompletionQueue> of_server = nullptr) {
    static std::mutex mutex;
    static auto* const newest = new std::shared_ptr<Pump>;
    const std::lock_guard lock(mutex);
    if (of_server) *newest = std::make_shared<Pump>(std::move(of_server));
    if (!*newest) *newest = std::make_shared<Pump>(std::make_unique<grpc::CompletionQueue>());
    return *newest;
  }

  explicit Pump(std::shared_ptr<grpc::CompletionQueue> queue) : queue_(std::move(queue)) {
    std::thread([queue = queue_] {
      void* tag = nullptr;
      for (bool ok = false; queue->Next(&tag, &ok);) {
        const std::unique_ptr<Completion> completion(static_cast<Completion*>(tag));
        (*completion)(ok);
      }
    }).detach();
  }
  ~Pump() { queue_->Shutdown(); }

  grpc::CompletionQueue* queue() const { return queue_.get(); }

 private:
  std::shared_ptr<grpc::CompletionQueue> queue_;
};

// The libraries print what our own errors say better.
void QuietLibraries() {
  static std::once_flag once;
  std::call_once(once, [] {
    gpr_set_log_function([](gpr_log_func_args* entry) { Say(Level::kDebug, {}, entry->message); });
    google::protobuf::SetLogHandler([](google::protobuf::LogLevel, const char*, int,
                                       const std::string& text) { Say(Level::kDebug, {}, text); });
  });
}

grpc::ByteBuffer ToBuffer(std::string bytes) {
  auto* const owned = new std::string(std::move(bytes));
  const grpc::Slice slice(
      owned->data(), owned->size(), [](void* text) { delete static_cast<std::string*>(text); }, owned);
  return {&slice, 1};
}

std::string TakeBytes(grpc::ByteBuffer& buffer) {
  std::vector<grpc::Slice> slices;
  static_cast<void>(buffer.Dump(&slices));
  std::string bytes;
  bytes.reserve(buffer.Length());
  for (const grpc::Slice& slice : slices)
    bytes.append(reinterpret_cast<const char*>(slice.begin()), slice.size());
  buffer.Clear();
  return bytes;
}

// What both ends do alike. Every pending operation keeps the wire alive.
template <typename Context, typename Stream>
class GrpcWire : public Wire, public std::enable_shared_from_this<Wire> {
 public:
  void StartRead() override {
    stream->Read(&arriving_,
                 Then([this](bool ok) { ok ? call->Arrived(TakeBytes(arriving_)) : ReadFailed(); }));
  }
  void StartWrite(std::string bytes) override {
    stream->Write(ToBuffer(std::move(bytes)), Then([this](bool ok) { call->Written(ok); }));
  }
  void Cancel() override { context.TryCancel(); }

  template <typename Step>
  void* Then(Step step) {
    return Pump::Tag([self = shared_from_this(), step](bool ok) { step(ok); });
  }

  std::shared_ptr<Pump> pump;
  std::shared_ptr<QueuedCall> call;
  Context context;
  std::unique_ptr<Stream> stream;

 private:
  virtual void ReadFailed() = 0;

  grpc::ByteBuffer arriving_;
};

class ClientWire : public GrpcWire<grpc::ClientContext, grpc::GenericClientAsyncReaderWriter> {
 public:
  explicit ClientWire(std::shared_ptr<FailureExplainer> explainer) : explainer_(std::move(explainer)) {}

  void StartClose(const std::optional<Error>&) override {
    stream->WritesDone(Then([](bool) {}));
  }

 private:
  void ReadFailed() override {
    stream->Finish(&status_, Then([this](bool) {
      if (status_.ok()) return call->End({});
      const Fault fault = FaultOf(status_);
      const std::string text = status_.error_message();
      if (context.GetServerTrailingMetadata().contains(kOwnErrorTrailer))
        return call->End(Error(fault, text));
      if (fault != Fault::kUnreachable && fault != Fault::kCancelled) {
        return call->End(Error(fault, fmt::format("the call to {} failed: {}", explainer_->address(), text)),
                         Refusal{text});
      }
      explainer_->Explain(text, [ending = call](const Error& error) { ending->End(error); });
    }));
  }

  const std::shared_ptr<FailureExplainer> explainer_;
  grpc::Status status_;
};

class ServerWire : public GrpcWire<grpc::GenericServerContext, grpc::GenericServerAsyncReaderWriter> {
 public:
  void StartClose(const std::optional<Error>& error) override {
    grpc::Status status;
    if (error) {
      context.AddTrailingMetadata(kOwnErrorTrailer, "1");
      status = {std::ranges::find(kStatusCodes, error->fault(), [](auto pair) { return pair.first; })->second,
                std::string(error->what()).substr(0, kErrorBytesMax)};
    }
    stream->Finish(status, Then([](bool) {}));
  }

  // gRPC may report the end before it hands over the call.
  void Done() {
    done_ = true;
    if (!call) return;
    if (!context.IsCancelled()) return call->End({});
    call->End(Error(Fault::kUnreachable, "the caller hung up, or the connection to it was lost"));
  }
  bool done() const { return done_; }

 private:
  void ReadFailed() override {
    if (grpc_call_failed_before_recv_message(context.c_call()) == 0) call->PeerClosed();
  }

  bool done_ = false;
};

class GrpcChannel : public Channel {
 public:
  GrpcChannel(std::string address, std::shared_ptr<const Keyring> keyring)
      : address_(std::move(address)),
        keyring_(std::move(keyring)),
        explainer_(std::make_shared<FailureExplainer>(address_, keyring_)) {}

  std::shared_ptr<Call> Open(std::string_view path, const Message& request, const Headers& headers) override {
    const auto wire = std::make_shared<ClientWire>(explainer_);
    wire->pump = pump_;
    wire->call = std::make_shared<QueuedCall>(address_);
    for (const auto& [name, value] : headers) wire->context.AddMetadata(name, value);
    // The headers then leave with the first message, and starting needs no completion of its own.
    wire->context.set_initial_metadata_corked(true);
    wire->stream =
        grpc::GenericStub(Connection()).PrepareCall(&wire->context, std::string(path), pump_->queue());
    wire->stream->StartCall(nullptr);
    std::shared_ptr<Call> call = wire->call->Open(wire);
    call->Write(request);
    return call;
  }

 private:
  // gRPC fails calls unasked while it backs off, so a call after a failure gets a new connection. That is
  // rationed, since hundreds of databases may be retrying.
  std::shared_ptr<grpc::Channel> Connection() {
    constexpr Duration kRenewalPeriod = 50ms, kRenewalBurst = 8 * kRenewalPeriod;
    const std::lock_guard lock(mutex_);
    const auto keys = keyring_ ? keyring_->Get() : nullptr;
    if (!channel_ || keys != keys_ ||
        (channel_->GetState(false) == GRPC_CHANNEL_TRANSIENT_FAILURE && renewals_paid_ < Now())) {
      renewals_paid_ = std::max(renewals_paid_, Now() - kRenewalBurst) + kRenewalPeriod;
      keys_ = keys;
      channel_ = Dial(keys ? &keys->credentials : nullptr);
    }
    return channel_;
  }

  std::shared_ptr<grpc::Channel> Dial(const Credentials* tls) const {
    grpc::ChannelArguments arguments;
    for (const auto& [name, value] : kCommonArguments) arguments.SetInt(name, value);
    for (const auto& [name, value] : kClientArguments) arguments.SetInt(name, value);
    if (tls != nullptr && !tls->peer_name.empty()) arguments.SetSslTargetNameOverride(tls->peer_name);
    const auto credentials = tls != nullptr
                                 ? grpc::SslCredentials({tls->roots, tls->private_key, tls->certificate})
                                 : grpc::InsecureChannelCredentials();
    return grpc::CreateCustomChannel("dns:///" + address_, credentials, arguments);
  }

  const std::string address_;
  const std::shared_ptr<const Keyring> keyring_;
  const std::shared_ptr<FailureExplainer> explainer_;
  const std::shared_ptr<Pump> pump_ = Pump::Shared();
  std::mutex mutex_;
  std::shared_ptr<const Keyring::Keys> keys_;  // Those of `channel_`.
  std::shared_ptr<grpc::Channel> channel_;
  Instant renewals_paid_;
};

// gRPC's C++ classes fix a server's keys, or poll files without checking them. Its C core can ask for the
// keys before each handshake.
class KeyringCredentials : public grpc::ServerCredentials {
 public:
  explicit KeyringCredentials(std::shared_ptr<const Keyring> keyring) : keyring_(std::move(keyring)) {}

  void SetAuthMetadataProcessor(const std::shared_ptr<grpc::AuthMetadataProcessor>&) override {}

 private:
  int AddPortToServer(const std::string& address, grpc_server* server) override {
    grpc_server_credentials* const credentials = grpc_ssl_server_credentials_create_with_options(
        grpc_ssl_server_credentials_create_options_using_config_fetcher(
            GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY, Fetch, this));
    const int port = grpc_server_add_http2_port(server, address.c_str(), credentials);
    grpc_server_credentials_release(credentials);
    return port;
  }

  static grpc_ssl_certificate_config_reload_status Fetch(void* self,
                                                         grpc_ssl_server_certificate_config** config) {
    auto& credentials = *static_cast<KeyringCredentials*>(self);
    const auto keys = credentials.keyring_->Get();
    if (credentials.fetched_.Exchange(keys) == keys) return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
    const Credentials& tls = keys->credentials;
    const grpc_ssl_pem_key_cert_pair pair{tls.private_key.c_str(), tls.certificate.c_str()};
    *config = grpc_ssl_server_certificate_config_create(tls.roots.c_str(), &pair, 1);
    return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
  }

  const std::shared_ptr<const Keyring> keyring_;
  Guarded<std::shared_ptr<const Keyring::Keys>> fetched_;
};

class GrpcServer : public Server {
 public:
  GrpcServer(const std::string& address, std::shared_ptr<const Keyring> keyring, Handler handler)
      : handler_(std::move(handler)), credentials_(std::make_shared<KeyringCredentials>(std::move(keyring))) {
    grpc::ServerBuilder builder;
    for (const auto& [name, value] : kCommonArguments) builder.AddChannelArgument(name, value);
    for (const auto& [name, value] : kServerArguments) builder.AddChannelArgument(name, value);
    builder.AddListeningPort(address, credentials_, &port_);
    builder.RegisterAsyncGenericService(&service_);
    std::unique_ptr<grpc::ServerCompletionQueue> queue = builder.AddCompletionQueue();
    queue_ = queue.get();
    server_ = builder.BuildAndStart();
    if (!server_) {
      throw Error(Fault::kFailed,
                  fmt::format("cannot listen on {}: the port is in use, or the address is not this machine's",
                              address),
                  "stop the daemon that is there, or choose another with --listen");
    }
    pump_ = Pump::Shared(std::move(queue));
    const std::lock_guard lock(mutex_);
    AwaitCall();
  }

  ~GrpcServer() override {
    std::unique_lock lock(mutex_);
    closing_ = true;
    const auto calls = std::move(calls_);
    lock.unlock();
    for (const auto& weak : calls) {
      if (const auto call = weak.lock()) call->CancelUnlessFinished();
    }
    server_->Shutdown(std::chrono::system_clock::now() + 500ms);  // Lets finished calls drain.
    lock.lock();
    idle_.wait(lock, [&] { return busy_ == 0; });
  }

  int port() const override { return port_; }

 private:
  void AwaitCall() {
    const auto wire = std::make_shared<ServerWire>();
    wire->pump = pump_;
    wire->stream = std::make_unique<grpc::GenericServerAsyncReaderWriter>(&wire->context);
    void* const done = wire->Then([wire = wire.get()](bool) { wire->Done(); });
    wire->context.AsyncNotifyWhenDone(done);
    ++busy_;
    service_.RequestCall(
        &wire->context, wire->stream.get(), queue_, queue_, Pump::Tag([this, wire, done](bool ok) {
          if (ok) return Accept(wire);
          delete static_cast<Pump::Completion*>(done);  // It is delivered only for a call that began.
          Leave();
        }));
  }

  void Accept(const std::shared_ptr<ServerWire>& wire) {
    wire->call = std::make_shared<QueuedCall>("the caller");
    std::shared_ptr<Call> call = wire->call->Open(wire);
    if (wire->done()) wire->Done();
    {
      const std::lock_guard lock(mutex_);
      if (closing_) {
        call->Cancel();
      } else {
        if (calls_.size() == calls_.capacity())
          std::erase_if(calls_, [](const auto& c) { return c.expired(); });
        calls_.push_back(wire->call);
        AwaitCall();
      }
    }
    const std::string& method = wire->context.method();
    try {
      SpawnHandler(method, [this, method, call] { Handle(method, call); });
    } catch (const Error& refusal) {
      call->Fail(refusal);
      Leave();
    }
  }

  void Handle(const std::string& method, const std::shared_ptr<Call>& call) {
    try {
      handler_(method, call);
    } catch (const Error& error) {
      call->Fail(error);
    } catch (const std::exception& error) {
      call->Fail(Error(Fault::kFailed, error.what()));
    }
    Leave();
  }

  void Leave() {
    const std::lock_guard lock(mutex_);
    --busy_;
    idle_.notify_all();
  }

  const Handler handler_;
  const std::shared_ptr<KeyringCredentials> credentials_;
  grpc::AsyncGenericService service_;
  std::shared_ptr<Pump> pump_;
  grpc::ServerCompletionQueue* queue_ = nullptr;
  std::unique_ptr<grpc::Server> server_;
  int port_ = 0;
  std::mutex mutex_;
  std::condition_variable idle_;
  std::vector<std::weak_ptr<QueuedCall>> calls_;
  int busy_ = 0;  // The awaited call, and running handlers.
  bool closing_ = false;
};

}  // namespace

std::shared_ptr<Channel> Channel::To(const std::string& address, std::shared_ptr<const Keyring> keyring) {
  QuietLibraries();
  return std::make_shared<GrpcChannel>(address, std::move(keyring));
}

std::unique_ptr<Server> Server::Listen(const std::string& address, std::shared_ptr<const Keyring> keyring,
                                       Handler handler) {
  QuietLibraries();
  return std::make_unique<GrpcServer>(address, std::move(keyring), std::move(handler));
}

}  // namespace redoubt
