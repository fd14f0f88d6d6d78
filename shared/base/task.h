// A database owns no thread: its work runs as tasks on the pool, which may block.
#pragma once

#include <memory>

#include "shared/base/thread_pool.h"

namespace redoubt {

// A step that runs whenever it is woken, never twice at once. Wakes during a run cause one more run.
// Declare it after the members that the step uses, so that it stops before they go. Thread-safe.
class Task {
 public:
  // A step that throws is not run again, and `on_error` hears of it.
  Task(Lane lane, Callback step, ErrorHandler on_error);
  Task(Callback step, ErrorHandler on_error) : Task(Lane::kControl, std::move(step), std::move(on_error)) {}
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  ~Task() { Stop(); }

  void Wake();
  // Of several pending times, the earliest wins and the others are forgotten.
  void WakeAfter(Duration delay);
  // Like Wake, but runs the step on this thread if it is idle, which saves a switch of threads.
  void RunHere();
  // Waits for a running step; none starts afterwards. Not to be called from the step.
  void Stop();

  // These may outlive the task.
  redoubt::Waker Waker() const;
  redoubt::Waker WakerAfter(Duration delay) const;
  Callback Runner() const;

  struct State;

 private:
  std::shared_ptr<State> state_;
};

}  // namespace redoubt
