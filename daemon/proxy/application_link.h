#pragma once

#include "daemon/application/doorway.h"
#include "daemon/config/parameter.h"
#include "daemon/proxy/socket_stream.h"

namespace redoubt::proxy {

// The connections to the application on this node, and whether it takes any.
class ApplicationLink {
 public:
  ApplicationLink(const Executor& executor, const std::string& address, const Doorway& doorway,
                  Waker on_answer)
      : executor_(executor),
        address_(HostAndPort::Parse(address)),
        doorway_(doorway),
        on_answer_(std::move(on_answer)) {}

  // Forgets a run of the application that is over. While it is `needed` and does not answer, it is called.
  void Tend(bool needed);
  bool answers() const { return endpoint_ && generation_ == doorway_.generation(); }
  void NoteRefusal() { endpoint_.reset(); }

  // One request may be a long poll, but not several, with no reply to any other.
  void NoteRequest() {
    if (++unanswered_ == 3) silent_since_ = Now();
  }
  void NoteReply() {
    unanswered_ = 0;
    silent_since_ = Instant::max();
  }
  Instant silent_since() const { return silent_since_; }

  // Only while it answers.
  std::unique_ptr<ByteStream> Take();
  // `generation` is the doorway's when it was taken.
  void Keep(std::unique_ptr<ByteStream> stream, std::uint64_t generation);

 private:
  Async<> CallUntilItAnswers();
  Async<std::optional<Tcp::endpoint>> Call();

  const Executor executor_;
  const HostAndPort address_;
  const Doorway& doorway_;
  const Waker on_answer_;
  std::optional<Tcp::endpoint> endpoint_;
  std::uint64_t generation_ = 0;
  std::uint64_t unanswered_ = 0;
  Instant silent_since_ = Instant::max();
  bool needed_ = false, calling_ = false;
  // A request that is sent just as the application closes an idle connection may have run, and so cannot be
  // sent again. No common server closes one this soon.
  IdleStreams idle_{1s};
};

}  // namespace redoubt::proxy
