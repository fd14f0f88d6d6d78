#pragma once

#include <atomic>
#include <memory>

#include "shared/base/callback.h"

namespace redoubt {

// Makes jobs that hold their threads until it is lifted or destroyed.
class Blockade {
 public:
  ~Blockade() { Lift(); }

  Callback Job() const {
    return [state = state_] {
      ++state->entered;
      state->lifted.wait(false);
    };
  }
  std::size_t entered() const { return state_->entered; }
  void Lift() {
    state_->lifted = true;
    state_->lifted.notify_all();
  }

 private:
  struct State {
    std::atomic<std::size_t> entered = 0;
    std::atomic<bool> lifted = false;
  };

  const std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace redoubt
