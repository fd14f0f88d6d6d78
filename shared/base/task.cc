#include "shared/base/task.h"

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

namespace redoubt {
namespace {

constexpr int kEagerThreads = 8;       // Up to here, a job never waits for a thread.
constexpr Duration kStarvation = 2ms;  // Beyond, a queue that stands still this long gets one more.
constexpr Duration kThreadIdleLife = 10s;

class ThreadPool {
 public:
  // Never destroyed, since its threads run until the process ends.
  static ThreadPool& Get() {
    static auto* const pool = new ThreadPool;
    return *pool;
  }

  void Run(Callback job) {
    std::unique_lock lock(mutex_);
    const std::shared_ptr<Sleeper> called = Enqueue(std::move(job));
    lock.unlock();  // Or the sleeper would wake only to wait for it.
    if (called) called->wake.notify_one();
  }

  void RingAt(Instant when, Waker ring) {
    const std::lock_guard lock(mutex_);
    const bool earliest = alarms_.empty() || when < alarms_.begin()->first;
    alarms_.emplace(when, std::move(ring));
    if (earliest) timer_wake_.notify_one();
  }

 private:
  struct Sleeper {
    std::condition_variable wake;
    bool called = false;
  };

  ThreadPool() {
    std::thread([this] { KeepTime(); }).detach();
  }

  // Returns the thread to wake, if one sleeps.
  std::shared_ptr<Sleeper> Enqueue(Callback job) {
    if (jobs_.empty()) last_progress_ = Now();
    jobs_.push_back(std::move(job));
    if (!sleepers_.empty()) {
      // The latest sleeper has the warmest cache, and the others get to expire.
      std::shared_ptr<Sleeper> called = std::move(sleepers_.back());
      sleepers_.pop_back();
      called->called = true;
      return called;
    }
    if (threads_ < kEagerThreads) {
      AddThread();
    } else if (!watching_queue_) {
      timer_wake_.notify_one();
    }
    return nullptr;
  }

  void AddThread() {
    ++threads_;
    last_progress_ = Now();
    std::thread([this] { Work(); }).detach();
  }

  void Work() {
    const auto self = std::make_shared<Sleeper>();
    std::unique_lock lock(mutex_);
    for (;;) {
      while (!jobs_.empty()) {
        Callback job = std::move(jobs_.front());
        jobs_.pop_front();
        last_progress_ = Now();
        lock.unlock();
        job();
        job = nullptr;
        lock.lock();
      }
      self->called = false;
      sleepers_.push_back(self);
      if (!self->wake.wait_for(lock, kThreadIdleLife, [&] { return self->called; })) break;
    }
    std::erase(sleepers_, self);
    --threads_;
  }

  void KeepTime() {
    std::unique_lock lock(mutex_);
    for (;;) {
      while (!alarms_.empty() && alarms_.begin()->first <= Now()) {
        auto alarm = alarms_.extract(alarms_.begin());
        lock.unlock();
        alarm.mapped()();
        alarm = {};
        lock.lock();
      }
      if (!jobs_.empty() && sleepers_.empty() && Now() - last_progress_ >= kStarvation) AddThread();
      Instant next = alarms_.empty() ? Now() + 1h : alarms_.begin()->first;
      watching_queue_ = !jobs_.empty() && threads_ >= kEagerThreads;
      if (watching_queue_) next = std::min(next, Now() + kStarvation);
      timer_wake_.wait_until(lock, next);
    }
  }

  std::mutex mutex_;
  std::deque<Callback> jobs_;
  std::vector<std::shared_ptr<Sleeper>> sleepers_;
  std::multimap<Instant, Waker> alarms_;
  std::condition_variable timer_wake_;
  Instant last_progress_;
  int threads_ = 0;
  bool watching_queue_ = false;
};

}  // namespace

void Spawn(Callback job) { ThreadPool::Get().Run(std::move(job)); }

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
    Spawn([self = shared_from_this()] { self->RunQueued(); });
  }

  void RunQueued() {
    std::unique_lock lock(mutex);
    queued = false;
    while (wanted && !running && !stopped) RunOnce(lock);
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
    ThreadPool::Get().RingAt(when, redoubt::Waker(ring));
  }

  void Ring(Instant when) {
    {
      const std::lock_guard lock(mutex);
      if (alarm != when) return;
      alarm = Instant::max();
    }
    Wake();
  }

  Callback step;
  ErrorHandler on_error;
  std::mutex mutex;
  std::condition_variable idle;
  Instant alarm = Instant::max();
  bool wanted = false, queued = false, running = false, stopped = false;
};

Task::Task(Callback step, ErrorHandler on_error) : state_(std::make_shared<State>()) {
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
