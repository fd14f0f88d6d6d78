#pragma once

#include <deque>
#include <mutex>
#include <optional>

#include "daemon/application/process_group.h"

namespace redoubt {

// Runs `--on-role-change`, one change at a time and in order. Thread-safe, and only Stop waits.
class RoleHook {
 public:
  // With an empty `command` it does nothing.
  RoleHook(std::string command, Waker on_idle);

  void Queue(const std::string& database, Environment environment);
  bool idle() const;
  // Empty unless the last run failed.
  std::string failure() const;
  void ForgetFailure();
  void Stop();

 private:
  void Step();
  void NoteOutcome(std::string failure);

  const std::string command_;
  const Waker on_idle_;
  mutable std::mutex mutex_;
  std::deque<Environment> changes_;
  bool busy_ = false;
  std::string failure_;

  // The task's own.
  std::optional<ProcessGroup> run_;
  Instant deadline_;

  Task task_;
};

}  // namespace redoubt
