#include "shared/rpc/queued_call.h"

#include <google/protobuf/message_lite.h>

#include "shared/base/units.h"

namespace redoubt {

bool QueuedCall::Queue::full() const { return messages_.size() >= 64 || bytes_ >= 2 * kMiB; }

void QueuedCall::Queue::Push(std::string message) {
  bytes_ += message.size();
  messages_.push_back(std::move(message));
}

std::string QueuedCall::Queue::Pop() {
  std::string message = std::move(messages_.front());
  messages_.pop_front();
  bytes_ -= message.size();
  return message;
}

std::shared_ptr<Call> QueuedCall::Open(std::shared_ptr<Wire> wire) {
  const Lock lock(mutex_);
  wire_ = std::move(wire);
  Advance();
  return {this, [self = shared_from_this()](Call*) {
            std::shared_ptr<const Waker> notify;
            {
              const Lock lock(self->mutex_);
              notify.swap(self->notify_);
              self->abandoned_ = true;
              self->incoming_ = {};
              self->Advance();
            }
            self->CancelUnlessFinished();
          }};
}

void QueuedCall::Advance() {
  if (!wire_) return;
  if (!writing_ && !outgoing_.empty()) {
    writing_ = true;
    wire_->StartWrite(outgoing_.Pop());
  } else if (!writing_ && closing_ && !write_failed_) {
    writing_ = true;  // For good.
    wire_->StartClose(closing_error_);
  }
  if (!reading_ && !peer_closed_ && !incoming_.full()) {
    reading_ = true;
    wire_->StartRead();
  }
}

void QueuedCall::Announce(Lock& lock) {
  const auto notify = notify_;
  lock.unlock();
  changed_.notify_all();
  if (notify) (*notify)();
}

void QueuedCall::Arrived(std::string bytes) {
  Lock lock(mutex_);
  if (!wire_) return;
  if (!abandoned_) incoming_.Push(std::move(bytes));
  // The next read makes gRPC send a window update, which the reader need not wait for.
  Announce(lock);
  lock.lock();
  reading_ = false;
  Advance();
}

void QueuedCall::PeerClosed() {
  Lock lock(mutex_);
  peer_closed_ = true;
  Announce(lock);
}

void QueuedCall::Written(bool delivered) {
  Lock lock(mutex_);
  const bool was_full = outgoing_.full();
  writing_ = false;
  if (!delivered) {
    write_failed_ = true;
    outgoing_ = {};
  }
  Advance();
  if (was_full || !delivered) Announce(lock);
}

void QueuedCall::End(std::optional<Error> error, std::optional<Refusal> refusal) {
  Lock lock(mutex_);
  const std::shared_ptr<Wire> wire = std::move(wire_);
  if (!wire) return;
  error_ = std::move(error);
  refusal_ = std::move(refusal);
  outgoing_ = {};
  Announce(lock);
}

void QueuedCall::Cancel() {
  Lock lock(mutex_);
  const std::shared_ptr<Wire> wire = std::move(wire_);
  if (!wire) return;
  wire->Cancel();
  error_ = Error(Fault::kCancelled, fmt::format("the call with {} was cancelled", peer_));
  incoming_ = outgoing_ = {};
  Announce(lock);
}

void QueuedCall::CancelUnlessFinished() {
  if (const Lock lock(mutex_); closing_) return;
  Cancel();
}

void QueuedCall::OnEvent(Waker notify) {
  Lock lock(mutex_);
  notify_ = std::make_shared<const Waker>(std::move(notify));
  Announce(lock);
}

bool QueuedCall::Take(Lock& lock, Message& message) {
  if (incoming_.empty()) {
    if (error_) throw Error(*error_);
    return false;
  }
  const std::string bytes = incoming_.Pop();
  Advance();
  lock.unlock();
  if (message.ParseFromString(bytes)) return true;
  throw Error(Fault::kDamaged, fmt::format("{} sent a malformed {}", peer_, message.GetTypeName()),
              "check that both sides run the same version of redoubt");
}

bool QueuedCall::TryRead(Message& message) {
  Lock lock(mutex_);
  return Take(lock, message);
}

bool QueuedCall::Read(Message& message, Duration timeout) {
  Lock lock(mutex_);
  if (!changed_.wait_for(lock, timeout, [&] { return !incoming_.empty() || peer_closed_ || !wire_; })) {
    throw Error(Fault::kUnreachable,
                fmt::format("{} did not answer within {}", peer_, FormatDuration(timeout)),
                "check that it is running, and the network to it");
  }
  return Take(lock, message);
}

bool QueuedCall::ReadsDone() const {
  const Lock lock(mutex_);
  return incoming_.empty() && !error_ && (peer_closed_ || !wire_);
}

// After a failed write the reason is on its way, unless a full queue keeps it from being read.
bool QueuedCall::WritesOver() const { return !wire_ || (write_failed_ && !reading_); }

bool QueuedCall::Ended() const {
  const Lock lock(mutex_);
  return WritesOver();
}

std::optional<Refusal> QueuedCall::refusal() const {
  const Lock lock(mutex_);
  return refusal_;
}

bool QueuedCall::CanWrite() const {
  const Lock lock(mutex_);
  return !outgoing_.full();
}

void QueuedCall::Write(const Message& message, Duration timeout) {
  std::string bytes = message.SerializeAsString();
  if (bytes.size() > kMessageBytesMax) {
    throw Error(Fault::kFailed, fmt::format("a {} of {} is past the limit of {}", message.GetTypeName(),
                                            FormatSize(bytes.size()), FormatSize(kMessageBytesMax)));
  }
  Lock lock(mutex_);
  if (!changed_.wait_for(lock, timeout, [&] { return !outgoing_.full(); })) {
    throw Error(Fault::kUnreachable,
                fmt::format("{} has read nothing for {}", peer_, FormatDuration(timeout)),
                "check that it is running, and the network to it");
  }
  if (error_) throw Error(*error_);
  if (closing_ || WritesOver())
    throw Error(Fault::kUnreachable, fmt::format("the call with {} has ended", peer_));
  if (write_failed_) return;
  outgoing_.Push(std::move(bytes));
  Advance();
}

void QueuedCall::Close(std::optional<Error> error) {
  const Lock lock(mutex_);
  if (closing_) return;
  closing_ = true;
  closing_error_ = std::move(error);
  Advance();
}

void ReadOnlyReply(Call& call, Message& reply, Duration timeout) {
  call.Finish();
  try {
    if (!call.Read(reply, timeout))
      throw Error(Fault::kDamaged, fmt::format("the call ended without a {}", reply.GetTypeName()));
  } catch (const Error&) {
    call.Cancel();
    throw;
  }
}

}  // namespace redoubt
