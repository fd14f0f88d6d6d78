#pragma once

#include "shared/base/task.h"
#include "shared/upkeep/workspace.h"

namespace redoubt {

// Fetches a URL at intervals, for a monitor that raises the alarm when the requests stop. Thread-safe.
class Pinger {
 public:
  Pinger(const Workspace& work, std::string url, Duration every);

  // Call it for as long as all is well. It pings only then, so a daemon that hangs falls silent.
  void NoteAllWell();

 private:
  void Ping();

  const Workspace work_;
  const std::string url_;
  const Duration every_;
  std::atomic<Instant> next_ = Now();
  bool failing_ = false;
  Task task_;
};

}  // namespace redoubt
