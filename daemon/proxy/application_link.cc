#include "daemon/proxy/application_link.h"

#include <boost/asio/redirect_error.hpp>

namespace redoubt::proxy {

void ApplicationLink::Tend(bool needed) {
  if (std::exchange(generation_, doorway_.generation()) != generation_) {
    endpoint_.reset();
    idle_.Clear();
    NoteReply();
  }
  idle_.DropOld();
  needed_ = needed;
  if (needed && !endpoint_ && !std::exchange(calling_, true)) Launch(executor_, CallUntilItAnswers());
}

std::unique_ptr<ByteStream> ApplicationLink::Take() {
  std::unique_ptr<ByteStream> idle = idle_.Take();
  return idle ? std::move(idle) : StreamTo(executor_, *endpoint_);
}

void ApplicationLink::Keep(std::unique_ptr<ByteStream> stream, std::uint64_t generation) {
  if (generation == doorway_.generation()) idle_.Keep(std::move(stream));
}

Async<> ApplicationLink::CallUntilItAnswers() {
  Timer pause(executor_);
  for (const Instant start = Now(); needed_ && !endpoint_;) {
    const std::uint64_t generation = generation_;
    const std::optional<Tcp::endpoint> answered = co_await Call();
    if (generation == generation_) endpoint_ = answered;
    if (endpoint_) break;
    pause.expires_after(std::clamp<Duration>((Now() - start) / 100, 2ms, 100ms));
    co_await pause.async_wait(kAwait);
  }
  calling_ = false;
  on_answer_();
}

// The name is looked up each time, since a new container may have taken it.
Async<std::optional<Tcp::endpoint>> ApplicationLink::Call() {
  boost::system::error_code error;
  asio::ip::basic_resolver<Tcp, Executor> resolver(executor_);
  const auto entries =
      co_await resolver.async_resolve(address_.host, std::to_string(address_.port),
                                      Tcp::resolver::numeric_service, asio::redirect_error(kAwait, error));
  for (const auto& entry : entries) {
    const std::shared_ptr<ByteStream> stream = StreamTo(executor_, entry.endpoint());
    Timer limit(executor_, 2s);
    limit.async_wait([stream](boost::system::error_code cancelled) {
      if (!cancelled) stream->Abort();
    });
    if (co_await stream->Open()) co_return entry.endpoint();
  }
  co_return std::nullopt;
}

}  // namespace redoubt::proxy
