// The bounded queues between a Call's user and the transport, which does one read and one write at a time.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>

#include "shared/rpc/rpc.h"

namespace redoubt {

// The transport's side of one call. Nothing here blocks or calls back before it returns.
class Wire {
 public:
  virtual ~Wire() = default;
  virtual void StartRead() = 0;
  virtual void StartWrite(std::string bytes) = 0;
  // Comes after the last write has completed.
  virtual void StartClose(const std::optional<Error>& error) = 0;
  virtual void Cancel() = 0;
};

class QueuedCall : public Call, public std::enable_shared_from_this<QueuedCall> {
 public:
  explicit QueuedCall(std::string peer) : peer_(std::move(peer)) {}

  // Starts reading, and returns the pointer for the call's user, whose release cancels an unfinished call.
  std::shared_ptr<Call> Open(std::shared_ptr<Wire> wire);

  // What the wire reports.
  void Arrived(std::string bytes);
  void PeerClosed();
  void Written(bool delivered);
  void End(std::optional<Error> error, std::optional<Refusal> refusal = {});

  void CancelUnlessFinished();

  void OnEvent(Waker notify) override;
  bool TryRead(Message& message) override;
  bool Read(Message& message, Duration timeout) override;
  bool ReadsDone() const override;
  bool Ended() const override;
  std::optional<Refusal> refusal() const override;
  bool CanWrite() const override;
  void Write(const Message& message, Duration timeout) override;
  void Finish() override { Close({}); }
  void Fail(const Error& error) override { Close(error); }
  void Cancel() override;

 private:
  using Lock = std::unique_lock<std::mutex>;

  class Queue {
   public:
    bool empty() const { return messages_.empty(); }
    bool full() const;
    void Push(std::string message);
    std::string Pop();

   private:
    std::deque<std::string> messages_;
    std::size_t bytes_ = 0;
  };

  bool Take(Lock& lock, Message& message);
  void Close(std::optional<Error> error);
  bool WritesOver() const;
  // Gives the wire whatever it can do next.
  void Advance();
  // Releases the lock.
  void Announce(Lock& lock);

  const std::string peer_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::shared_ptr<Wire> wire_;  // Null once the call has ended, so that a kept Call holds nothing of gRPC's.
  std::shared_ptr<const Waker> notify_;
  Queue incoming_, outgoing_;
  std::optional<Error> error_, closing_error_;
  std::optional<Refusal> refusal_;
  bool reading_ = false, writing_ = false, peer_closed_ = false, closing_ = false, write_failed_ = false;
  bool abandoned_ = false;
};

}  // namespace redoubt
