#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "daemon/application/process_group.h"
#include "daemon/config/options.h"

namespace redoubt {

// Runs `--exec` and `--on-role-change` as the roles of a daemon's databases change. Thread-safe, and only
// Stop waits.
class Application {
 public:
  // `on_exit` hears the exit status when the application ends by itself, which should end the daemon too. But
  // one that ends while `writes_are_off` on a primary is taken to have died of that, and starts again.
  Application(ApplicationOptions options, std::string node, std::function<void(int status)> on_exit,
              std::function<bool(const std::string& database)> writes_are_off);
  ~Application();

  // The application waits until every database that was added has a role. One that is added again, as its
  // options have changed, keeps its role and its lease until there is news of them.
  void AddDatabase(const DatabaseOptions& database);
  void RemoveDatabase(const std::string& name);
  void RoleChanged(const std::string& name, const std::string& role, std::uint32_t epoch);

  // The application is stopped before that time, unless a later one follows.
  void NoteLease(const std::string& name, BootTime ends);

  void Restart();
  void Forward(int signal);
  // Ends the application with `signal`, for good. Returns its exit status, if it was running. Call it before
  // the databases stop, so that its last commits are acknowledged.
  std::optional<int> Stop(int signal);

 private:
  struct Standing {
    Path path;
    std::string role;  // Empty until it is known.
    std::uint32_t epoch = 0;
    BootTime lease_ends = BootTime::max();
    Duration notice{};  // How long before that the application is told to stop.
  };
  struct Deadline {
    BootTime stop = BootTime::max(), kill = BootTime::max();
  };

  Environment Describe(const std::string& name, const Standing& standing) const;
  // These two need the mutex held.
  // The application's environment, or nothing if it should not run now.
  std::optional<Environment> Wanted() const;
  Deadline FirstDeadline() const;
  bool AnyPrimaryRefusesWrites();
  // Its time to stop ends with the lease, if that comes first.
  int EndApplication(int signal);
  void StartIfItCanWrite(const Environment& environment, const Deadline& deadline);
  void SuperviseApplication();
  void SuperviseHook();

  const ApplicationOptions options_;
  const std::string node_, preload_;
  const std::function<void(int)> on_exit_;
  const std::function<bool(const std::string&)> writes_are_off_;

  std::mutex mutex_;
  std::map<std::string, Standing> databases_;
  bool restart_ = false;
  std::vector<int> signals_;
  std::deque<Environment> role_changes_;

  // Each belongs to its task.
  std::optional<ProcessGroup> application_, hook_;
  bool exited_ = false;
  Instant waiting_since_ = Instant::max();
  Instant hook_deadline_;

  Task application_task_, hook_task_;
};

}  // namespace redoubt
