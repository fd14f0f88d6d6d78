// Channels and servers on gRPC's generic asynchronous API. No other file includes gRPC.
#include <google/protobuf/stubs/logging.h>
#include <grpc/grpc.h>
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

Error ErrorFromStatus(const grpc::Status& status, bool own, const std::string& address) {
  const std::string& text = status.error_message();
  const auto* known =
      std::ranges::find(kStatusCodes, status.error_code(), [](auto pair) { return pair.second; });
  const Fault fault = known == std::end(kStatusCodes) ? Fault::kFailed : known->first;
  if (own) return {fault, text};
  const auto mentions = [&](const char* words) { return text.find(words) != std::string::npos; };
  const auto unreachable = [&](const std::string& cause, const char* remedy) {
    return Error(Fault::kUnreachable, fmt::format("cannot reach {}: {}", address, cause), remedy);
  };
  if (fault != Fault::kUnreachable && fault != Fault::kCancelled) {
    return {fault, fmt::format("the call to {} failed: {}", address, text)};
  }
  if (mentions("Connection refused")) {
    return unreachable("nothing listens there", "check that the daemon is running, and its address");
  }
  if (mentions("certificate verify failed") || mentions("alert")) {
    return unreachable("it has a different cluster key or certificate authority",
                       "copy the primary's cluster.key to this machine, or name it with --key");
  }
  if (mentions("is not in peer certificate")) {
    return unreachable("its certificate is for another name", "use a name that the certificate lists");
  }
  if (mentions("wrong version number")) {
    return unreachable("what listens there does not speak TLS", "use the --listen address, not the HTTP one");
  }
  if (mentions("DNS resolution failed")) return unreachable("its name is not known", "check the spelling");
  if (mentions("failed to connect")) {
    return unreachable(fmt::format("no connection was made ({})", text.substr(text.rfind(": ") + 2)),
                       "check the address, the network, and that it accepts this side's key or certificate");
  }
  return {Fault::kUnreachable, fmt::format("lost the connection to {} ({})", address, text),
          "check that it is running, and the network to it"};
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
  explicit ClientWire(std::string address) : address_(std::move(address)) {}

  void StartClose(const std::optional<Error>&) override {
    stream->WritesDone(Then([](bool) {}));
  }

 private:
  void ReadFailed() override {
    stream->Finish(&status_, Then([this](bool) {
      if (status_.ok()) return call->End({});
      const bool own = context.GetServerTrailingMetadata().contains(kOwnErrorTrailer);
      call->End(ErrorFromStatus(status_, own, address_));
    }));
  }

  std::string address_;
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
  GrpcChannel(std::string address, const std::optional<Credentials>& tls)
      : address_(std::move(address)),
        credentials_(tls ? grpc::SslCredentials({tls->roots, tls->private_key, tls->certificate})
                         : grpc::InsecureChannelCredentials()) {
    for (const auto& [name, value] : kCommonArguments) arguments_.SetInt(name, value);
    for (const auto& [name, value] : kClientArguments) arguments_.SetInt(name, value);
    if (tls && !tls->peer_name.empty()) arguments_.SetSslTargetNameOverride(tls->peer_name);
  }

  std::shared_ptr<Call> Open(std::string_view path, const Message& request) override {
    const auto wire = std::make_shared<ClientWire>(address_);
    wire->pump = pump_;
    wire->call = std::make_shared<QueuedCall>(address_);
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
    if (!channel_ ||
        (channel_->GetState(false) == GRPC_CHANNEL_TRANSIENT_FAILURE && renewals_paid_ < Now())) {
      renewals_paid_ = std::max(renewals_paid_, Now() - kRenewalBurst) + kRenewalPeriod;
      channel_ = grpc::CreateCustomChannel("dns:///" + address_, credentials_, arguments_);
    }
    return channel_;
  }

  const std::string address_;
  const std::shared_ptr<grpc::ChannelCredentials> credentials_;
  const std::shared_ptr<Pump> pump_ = Pump::Shared();
  grpc::ChannelArguments arguments_;
  std::mutex mutex_;
  std::shared_ptr<grpc::Channel> channel_;
  Instant renewals_paid_;
};

class GrpcServer : public Server {
 public:
  GrpcServer(const std::string& address, const Credentials& tls, Handler handler)
      : handler_(std::move(handler)) {
    grpc::SslServerCredentialsOptions options(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
    options.pem_root_certs = tls.roots;
    options.pem_key_cert_pairs.push_back({tls.private_key, tls.certificate});
    grpc::ServerBuilder builder;
    for (const auto& [name, value] : kCommonArguments) builder.AddChannelArgument(name, value);
    for (const auto& [name, value] : kServerArguments) builder.AddChannelArgument(name, value);
    builder.AddListeningPort(address, grpc::SslServerCredentials(options), &port_);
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

std::shared_ptr<Channel> Channel::To(const std::string& address,
                                     const std::optional<Credentials>& credentials) {
  QuietLibraries();
  return std::make_shared<GrpcChannel>(address, credentials);
}

std::unique_ptr<Server> Server::Listen(const std::string& address, const Credentials& credentials,
                                       Handler handler) {
  QuietLibraries();
  return std::make_unique<GrpcServer>(address, credentials, std::move(handler));
}

}  // namespace redoubt
