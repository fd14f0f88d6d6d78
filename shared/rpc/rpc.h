// gRPC without its headers or a thread for each stream. Every call, unary or not, is a pair of bounded
// message queues that one process-wide thread feeds.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "shared/base/clock.h"
#include "shared/base/error.h"
#include "shared/base/task.h"
#include "shared/rpc/keyring.h"
#include "shared/rpc/methods.h"

namespace google::protobuf {
class MessageLite;
}

namespace redoubt {

using Message = google::protobuf::MessageLite;

inline constexpr std::size_t kMessageBytesMax = 4 << 20;

// Names in lower case, with values in printable ASCII.
using Headers = std::vector<std::pair<std::string, std::string>>;

// How a server that is not redoubt turned a call down, in its own words.
struct Refusal {
  std::string text;
};

// Either end of one call. Thread-safe, for one reader and one writer. Dropping it cancels it, unless it
// was finished.
class Call {
 public:
  virtual ~Call() = default;

  // `notify` runs now, and after each arrival or ending, and when there is room to write again. It runs on
  // gRPC's thread.
  virtual void OnEvent(Waker notify) = 0;

  // False if nothing is waiting. Once the queue is empty, a call that ended badly throws its error: the
  // server's own Error, or Fault::kUnreachable. A malformed message throws Fault::kDamaged.
  virtual bool TryRead(Message& message) = 0;
  // Waits for a message; false if the peer ended its side cleanly. Throws Fault::kUnreachable on timeout.
  virtual bool Read(Message& message, Duration timeout) = 0;
  // The peer ended its side cleanly, and all that it sent has been read.
  virtual bool ReadsDone() const = 0;
  // The call was cancelled, broken or finished; nothing more can be written.
  virtual bool Ended() const = 0;
  // Set once a read has thrown because of one.
  virtual std::optional<Refusal> refusal() const = 0;

  // Whether Write would return without waiting.
  virtual bool CanWrite() const = 0;
  // Queues a message, waiting for room. Throws if the call has ended, or Fault::kUnreachable on timeout.
  virtual void Write(const Message& message, Duration timeout = 60s) = 0;

  // After the queued messages, a server ends the call and a client ends its side. Never waits.
  virtual void Finish() = 0;
  // Servers only: the client's read throws the same error.
  virtual void Fail(const Error& error) = 0;
  // Ends the call at once, waking whoever waits on it.
  virtual void Cancel() = 0;
};

// The client's end of a Call, which takes only its method's messages.
template <typename Request, typename Reply>
class ClientCall {
 public:
  explicit ClientCall(std::shared_ptr<Call> call) : call_(std::move(call)) {}

  void OnEvent(Waker notify) { call_->OnEvent(std::move(notify)); }
  bool TryRead(Reply& reply) { return call_->TryRead(reply); }
  bool Read(Reply& reply, Duration timeout) { return call_->Read(reply, timeout); }
  bool ReadsDone() const { return call_->ReadsDone(); }
  bool Ended() const { return call_->Ended(); }
  bool CanWrite() const { return call_->CanWrite(); }
  void Write(const Request& request) { call_->Write(request); }
  void Finish() { call_->Finish(); }
  void Cancel() { call_->Cancel(); }

 private:
  const std::shared_ptr<Call> call_;
};

// What Channel::Start returns for a method, as in `CallTo<method::kFollow>`.
template <const auto& kMethod, typename Of = std::remove_cvref_t<decltype(kMethod)>>
using CallTo = std::shared_ptr<ClientCall<typename Of::Request, typename Of::Reply>>;

// Ends a client's side of a unary call, and waits for the reply. A call that fails is cancelled.
void ReadOnlyReply(Call& call, Message& reply, Duration timeout);

// A connection that is made when needed, and made again within a fraction of a second. Thread-safe.
class Channel {
 public:
  // Without a keyring it is plain text, which only etcd may be.
  static std::shared_ptr<Channel> To(const std::string& address, std::shared_ptr<const Keyring> keyring);
  virtual ~Channel() = default;

  // Starts a call and sends its first message. Never waits.
  template <typename Request, typename Reply>
  std::shared_ptr<ClientCall<Request, Reply>> Start(const Method<Request, Reply>& method,
                                                    const Request& request) {
    return std::make_shared<ClientCall<Request, Reply>>(Open(method.path, request));
  }
  // A whole unary call.
  template <typename Request, typename Reply>
  Reply Ask(const Method<Request, Reply>& method, const Request& request, Duration timeout) {
    Reply reply;
    ReadOnlyReply(*Open(method.path, request), reply, timeout);
    return reply;
  }

  // Start without its types, for what wraps a channel.
  virtual std::shared_ptr<Call> Open(std::string_view path, const Message& request,
                                     const Headers& headers = {}) = 0;
};

class Server {
 public:
  // Runs on the thread pool and may block. What it throws fails the call. It finishes the call itself, or
  // keeps it for a task to go on with.
  using Handler = std::function<void(const std::string& method, const std::shared_ptr<Call>& call)>;

  // Throws if the address is taken. Port 0 picks a free one.
  static std::unique_ptr<Server> Listen(const std::string& address, std::shared_ptr<const Keyring> keyring,
                                        Handler handler);
  // Cancels the open calls and waits for running handlers.
  virtual ~Server() = default;
  virtual int port() const = 0;
};

}  // namespace redoubt
