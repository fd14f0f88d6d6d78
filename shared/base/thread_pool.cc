#include "shared/base/thread_pool.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace redoubt {
namespace {

constexpr std::size_t kLanes = std::to_underlying(Lane::kStopping) + 1;
constexpr std::size_t kEagerThreads = 8;  // Up to here, a job never waits for a thread.
constexpr Duration kStarvation = 2ms;     // Beyond, queues that stand still this long get one more.
constexpr Duration kThreadIdleLife = 10s;

class ThreadPool {
 public:
  // Never destroyed, since its threads run until the process ends.
  static ThreadPool& Get() {
    static auto* const pool = new ThreadPool;
    return *pool;
  }

  bool Run(Lane lane, std::size_t backlog, Job job) {
    Queue& queue = QueueOf(lane);
    std::unique_lock lock(mutex_);
    if (queue.load() >= queue.threads_max && queue.load() - queue.threads_max >= backlog) return false;
    if (!AnyReady()) last_progress_ = Now();
    queue.jobs.push_back(std::move(job));
    queue.NoteLoad();
    if (queue.crowded) return true;  // A thread comes free with the lane's turn.
    const std::shared_ptr<Sleeper> called = FindThread();
    lock.unlock();  // Or the sleeper would wake only to wait for it.
    if (called) called->wake.notify_one();
    return true;
  }

  bool IsCrowded(Lane lane) { return QueueOf(lane).crowded; }

  void RingAt(Instant when, Waker ring) {
    const std::lock_guard lock(mutex_);
    const bool earliest = alarms_.empty() || when < alarms_.begin()->first;
    alarms_.emplace(when, std::move(ring));
    if (earliest) timer_wake_.notify_one();
  }

 private:
  struct Queue {
    std::size_t load() const { return running + jobs.size(); }
    bool ready() const { return !jobs.empty() && running < threads_max; }
    void NoteLoad() { crowded.store(load() > threads_max, std::memory_order_relaxed); }

    std::deque<Job> jobs;
    std::size_t running = 0, threads_max = 0;
    std::atomic<bool> crowded = false;
  };

  struct Sleeper {
    std::condition_variable wake;
    bool called = false;
  };

  ThreadPool() {
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      queues_[lane].threads_max = ThreadsMax(static_cast<Lane>(lane));
      threads_max_ += queues_[lane].threads_max;
    }
    std::thread([this] { KeepTime(); }).detach();
  }

  Queue& QueueOf(Lane lane) { return queues_[std::to_underlying(lane)]; }
  bool AnyReady() const { return std::ranges::any_of(queues_, &Queue::ready); }

  // The lanes take turns, so a flood in one delays another's job by one job at most.
  Queue* NextReady() {
    for (std::size_t tries = 0; tries < kLanes; ++tries) {
      turn_ = (turn_ + 1) % kLanes;
      if (queues_[turn_].ready()) return &queues_[turn_];
    }
    return nullptr;
  }

  // Returns the thread to wake, if one sleeps.
  std::shared_ptr<Sleeper> FindThread() {
    if (!sleepers_.empty()) {
      // The latest sleeper has the warmest cache, and the others get to expire.
      std::shared_ptr<Sleeper> called = std::move(sleepers_.back());
      sleepers_.pop_back();
      called->called = true;
      return called;
    }
    if (threads_ < eager_threads_) {
      AddThread();
    } else if (!watching_queues_) {
      timer_wake_.notify_one();
    }
    return nullptr;
  }

  void AddThread() {
    last_progress_ = Now();
    if (threads_ == threads_max_) return;
    try {
      std::thread([this] { Work(); }).detach();
      ++threads_;
    } catch (const std::system_error&) {
      // The system's limit is lower than ours. From now on the timer adds all threads, since it tries again.
      eager_threads_ = 0;
      timer_wake_.notify_one();
    }
  }

  void Work() {
    const auto self = std::make_shared<Sleeper>();
    std::unique_lock lock(mutex_);
    for (;;) {
      while (Queue* const queue = NextReady()) RunFirst(*queue, lock);
      self->called = false;
      sleepers_.push_back(self);
      if (!self->wake.wait_for(lock, kThreadIdleLife, [&] { return self->called; })) break;
    }
    std::erase(sleepers_, self);
    --threads_;
  }

  void RunFirst(Queue& queue, std::unique_lock<std::mutex>& lock) {
    Job job = std::move(queue.jobs.front());
    queue.jobs.pop_front();
    ++queue.running;
    last_progress_ = Now();
    lock.unlock();
    job();
    job = nullptr;
    lock.lock();
    --queue.running;
    queue.NoteLoad();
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
      if (AnyReady() && sleepers_.empty() && Now() - last_progress_ >= kStarvation) AddThread();
      Instant next = alarms_.empty() ? Now() + 1h : alarms_.begin()->first;
      watching_queues_ = AnyReady() && threads_ >= eager_threads_;
      if (watching_queues_) next = std::min(next, Now() + kStarvation);
      timer_wake_.wait_until(lock, next);
    }
  }

  std::mutex mutex_;
  std::array<Queue, kLanes> queues_;
  std::size_t turn_ = 0;
  std::vector<std::shared_ptr<Sleeper>> sleepers_;
  std::multimap<Instant, Waker> alarms_;
  std::condition_variable timer_wake_;
  Instant last_progress_;
  std::size_t threads_ = 0, threads_max_ = 0, eager_threads_ = kEagerThreads;
  bool watching_queues_ = false;
};

}  // namespace

void Spawn(Lane lane, Job job) { ThreadPool::Get().Run(lane, SIZE_MAX, std::move(job)); }

bool TrySpawn(Lane lane, std::size_t backlog, Job job) {
  return ThreadPool::Get().Run(lane, backlog, std::move(job));
}

bool IsCrowded(Lane lane) { return ThreadPool::Get().IsCrowded(lane); }

void RingAt(Instant when, Waker ring) { ThreadPool::Get().RingAt(when, std::move(ring)); }

}  // namespace redoubt
