#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>

#include "shared/base/task.h"

namespace redoubt {

using Environment = std::map<std::string, std::string>;

// How long a command has between SIGTERM and SIGKILL.
inline constexpr Duration kStopGrace = 10s;

// What waitpid gave, as a shell reports it: 128 + N after signal N.
int ExitStatusOf(int raw);

// Raises this process's limit on descriptors, but not that of the commands that it starts.
void RaiseOpenFileLimit();

// A shell command and all that it starts. They are killed when this is destroyed, or when the daemon dies
// in any way. For one thread at a time.
class ProcessGroup {
 public:
  // `added` goes on top of the daemon's environment. `on_exit` may run after this is destroyed.
  ProcessGroup(const std::string& command, const Environment& added, Callback on_exit);
  ProcessGroup(const ProcessGroup&) = delete;
  ProcessGroup& operator=(const ProcessGroup&) = delete;
  ~ProcessGroup();

  pid_t id() const { return leader_; }
  // Nothing while the command runs.
  std::optional<int> ExitStatus();
  // To the command alone, which knows what its own children should hear.
  void Signal(int signal);
  // Signals the whole group, and kills what is left after `grace`, or once it is `overdue`. Returns the
  // command's exit status.
  int End(int signal, Duration grace, const std::function<bool()>& overdue = {});

 private:
  bool Empty();
  void DismissKeeper();

  int lifeline_ = -1;
  pid_t keeper_ = 0, leader_ = 0;
  std::optional<int> status_;
};

}  // namespace redoubt
