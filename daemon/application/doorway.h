#pragma once

#include <atomic>
#include <memory>

#include "shared/base/broadcast.h"

namespace redoubt {

// The way by which the proxy's requests reach the application. Its supervisor closes it, and waits for it to
// be empty, before it stops the application. Thread-safe.
class Doorway {
 public:
  // An application that was started in one role is of no use in the other.
  enum class State { kClosed, kOpenOnFollower, kOpenOnPrimary };

  struct Leave {
    void operator()(Doorway* doorway) const {
      if (--doorway->visits_ == 0 && doorway->state() == State::kClosed) doorway->changes_.Notify();
    }
  };
  using Visit = std::unique_ptr<Doorway, Leave>;

  // Null unless it is in that state.
  Visit Enter(State needed) {
    ++visits_;
    Visit visit(this);
    return state() == needed ? std::move(visit) : nullptr;
  }

  void Set(State state) {
    if (state_.exchange(state) == state) return;
    ++generation_;
    changes_.Notify();
  }

  // The application is about to be told to stop.
  void NoteStop() { ++stops_; }
  std::uint64_t stops() const { return stops_; }

  State state() const { return state_; }
  // It rises with each change of state.
  std::uint64_t generation() const { return generation_; }
  bool empty() const { return visits_ == 0; }
  // Of its state, and when it has emptied while closed.
  [[nodiscard]] Subscription OnChange(Waker listener) { return changes_.Subscribe(std::move(listener)); }

 private:
  std::atomic<State> state_ = State::kClosed;
  std::atomic<std::uint64_t> generation_ = 0, stops_ = 0;
  std::atomic<std::size_t> visits_ = 0;
  Broadcast changes_;
};

}  // namespace redoubt
