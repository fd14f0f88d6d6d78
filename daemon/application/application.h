#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "daemon/application/doorway.h"
#include "daemon/application/guard_check.h"
#include "daemon/application/role_hook.h"
#include "daemon/config/options.h"

namespace redoubt {

// Runs `--exec` and `--on-role-change` as the roles of a daemon's databases change, and tells the proxy when
// the application may be sent requests. Thread-safe, and only Stop waits.
class Application {
 public:
  struct Hooks {
    // The application has ended by itself, which should end the daemon too.
    std::function<void(int status)> on_exit;
    // One that ends while this is so on a primary is taken to have died of that, and starts again.
    std::function<bool(const std::string& database)> writes_are_off;
  };

  Application(ApplicationOptions options, bool behind_proxy, std::string node, Hooks hooks);
  ~Application();

  Doorway& doorway() { return doorway_; }

  // The application waits until every database that was added has a role. One that is added again, as its
  // options have changed, keeps its role and its lease until there is news of them.
  void AddDatabase(const DatabaseOptions& database);
  void RemoveDatabase(const std::string& name);
  void RoleChanged(const std::string& name, const std::string& role, std::uint32_t epoch);

  // The application is stopped before that time, unless a later one follows.
  void NoteLease(const std::string& name, BootTime ends);

  // While a database's switchover or a lending asks for it, the application finishes its requests, stops, and
  // stays stopped.
  void DismissFor(const std::string& name, bool dismissed);
  void DismissForLending(bool dismissed);
  bool IsDismissedFor(const std::string& name) const;
  // False once that has happened, and always if there is neither a program nor a proxy.
  bool IsActive() const;

  // Keeps the proxy's requests out, and lets the application run on.
  void HoldRequests(bool holding);

  // Empty unless it keeps exiting, or a proxy's application may not have been restarted.
  std::string Problem() const;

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
    bool dismisses = false;
  };
  struct Deadline {
    BootTime stop = BootTime::max(), kill = BootTime::max();
  };

  Environment Describe(const std::string& name, const Standing& standing) const;
  // These need the mutex held.
  // The application's environment, or nothing if it should not run now.
  std::optional<Environment> Wanted() const;
  Deadline FirstDeadline() const;
  bool IsDismissed() const;
  void Reconsider();

  // These are the task's.
  void Step();
  void StartIfItCan();
  void Supervise();
  // Because a primary refuses writes, or the role has changed.
  bool IsKeptFromWriting();
  // True once the proxy's requests have ended, or have had their time.
  bool Drain();
  // Its time to stop ends with the lease, if that comes first.
  int EndProgram(int signal);
  void NoteStopped();
  void HandleExit(int status);
  void CheckGuard();

  const ApplicationOptions options_;
  const bool behind_proxy_;
  const std::string node_, preload_;
  const Hooks hooks_;
  Doorway doorway_;

  mutable std::mutex mutex_;
  std::map<std::string, Standing> databases_;
  // What it was started as. Without --exec another supervises it, and is taken to have started it once the
  // hook has run.
  Doorway::State running_ = Doorway::State::kClosed;
  bool restart_ = false, lending_ = false, holding_ = false;
  std::vector<int> signals_;
  std::string problem_;

  // The task's own.
  std::optional<ProcessGroup> program_;
  bool exited_ = false;
  Instant waiting_since_ = Instant::max(), draining_since_ = Instant::max();
  Instant started_, next_start_, hung_up_;
  Duration backoff_{};
  GuardCheck guard_check_;

  Task task_;
  RoleHook role_hook_;
  Subscription emptyings_;
};

}  // namespace redoubt
