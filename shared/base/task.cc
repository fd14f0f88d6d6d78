#include "shared/base/task.h"

#include <condition_variable>
#include <mutex>

namespace redoubt {

struct Task::State : std::enable_shared_from_this<State> {
  void Wake() {
    std::unique_lock lock(mutex);
    wanted = true;
    if (!running) Queue(lock);
  }

  void Queue(std::unique_lock<std::mutex>& lock) {
    if (queued || stopped) return;
    queued = true;
    lock.unlock();
    Spawn(lane, [self = shared_from_this()] { self->RunQueued(); });
  }

  void RunQueued() {
    std::unique_lock lock(mutex);
    queued = false;
    while (wanted && !running && !stopped) {
      RunOnce(lock);
      if (wanted && IsCrowded(lane)) return Queue(lock);  // A task that is always busy must let others run.
    }
  }

  void RunHere() {
    std::unique_lock lock(mutex);
    wanted = true;
    if (running || stopped) return;
    RunOnce(lock);
    if (wanted) Queue(lock);
  }

  void RunOnce(std::unique_lock<std::mutex>& lock) {
    wanted = false;
    running = true;
    lock.unlock();
    bool failed = true;
    try {
      step();
      failed = false;
    } catch (const Error& error) {
      on_error(error);
    } catch (const std::exception& error) {
      on_error(Error(Fault::kFailed, error.what()));
    }
    lock.lock();
    running = false;
    stopped = stopped || failed;
    idle.notify_all();
  }

  void WakeAfter(Duration delay) {
    const Instant when = Now() + delay;
    {
      const std::lock_guard lock(mutex);
      if (alarm <= when) return;
      alarm = when;
    }
    const auto ring = [weak = weak_from_this(), when] {
      if (const auto state = weak.lock()) state->Ring(when);
    };
    RingAt(when, redoubt::Waker(ring));
  }

  void Ring(Instant when) {
    {
      const std::lock_guard lock(mutex);
      if (alarm != when) return;
      alarm = Instant::max();
    }
    Wake();
  }

  Lane lane{};
  Callback step;
  ErrorHandler on_error;
  std::mutex mutex;
  std::condition_variable idle;
  Instant alarm = Instant::max();
  bool wanted = false, queued = false, running = false, stopped = false;
};

Task::Task(Lane lane, Callback step, ErrorHandler on_error) : state_(std::make_shared<State>()) {
  state_->lane = lane;
  state_->step = std::move(step);
  state_->on_error = std::move(on_error);
}

void Task::Wake() { state_->Wake(); }
void Task::RunHere() { state_->RunHere(); }

void Task::WakeAfter(Duration delay) { state_->WakeAfter(delay); }

void Task::Stop() {
  std::unique_lock lock(state_->mutex);
  state_->stopped = true;
  state_->idle.wait(lock, [&] { return !state_->running; });
}

Waker Task::Waker() const {
  return redoubt::Waker([state = state_] { state->Wake(); });
}

Waker Task::WakerAfter(Duration delay) const {
  return redoubt::Waker([state = state_, delay] { state->WakeAfter(delay); });
}

Callback Task::Runner() const {
  return [state = state_] { state->RunHere(); };
}

}  // namespace redoubt
