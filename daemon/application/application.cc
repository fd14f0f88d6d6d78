#include "daemon/application/application.h"

#include <csignal>
#include <utility>

#include "daemon/application/preload.h"
#include "shared/base/logging.h"
#include "shared/base/printed_command.h"

namespace redoubt {
namespace {

constexpr Duration kStopGrace = 10s;
// Hooks run one at a time, in order, so one that hangs must not hold back the next for ever.
constexpr Duration kHookTimeout = 60s;
constexpr std::size_t kRoleChangesMax = 4096;

}  // namespace

Application::Application(ApplicationOptions options, std::string node, std::function<void(int)> on_exit,
                         std::function<bool(const std::string&)> writes_are_off)
    : options_(std::move(options)),
      node_(std::move(node)),
      preload_(options_.exec.empty() ? "" : PreloadWithGuard()),
      on_exit_(std::move(on_exit)),
      writes_are_off_(std::move(writes_are_off)),
      application_task_([this] { SuperviseApplication(); },
                        [this](const Error& error) {
                          Say(Level::kError, "", error.what());
                          on_exit_(1);
                        }),
      hook_task_([this] { SuperviseHook(); },
                 [](const Error& error) { Say(Level::kError, "", error.what()); }) {}

Application::~Application() { Stop(SIGTERM); }

void Application::AddDatabase(const DatabaseOptions& database) {
  const std::lock_guard lock(mutex_);
  Standing& standing = databases_[database.name];
  if (standing.path != database.path) {
    restart_ = restart_ || !standing.role.empty();
    standing = {.path = database.path};
    application_task_.Wake();
  }
  standing.notice = database.failover.lease_ttl / 4;
}

void Application::RemoveDatabase(const std::string& name) {
  const std::lock_guard lock(mutex_);
  databases_.erase(name);
  application_task_.Wake();
}

void Application::RoleChanged(const std::string& name, const std::string& role, std::uint32_t epoch) {
  const std::lock_guard lock(mutex_);
  const auto found = databases_.find(name);
  if (found == databases_.end()) return;
  Standing& standing = found->second;
  const std::string previous = std::exchange(standing.role, role);
  standing.epoch = epoch;
  if (previous == role) return;

  // Connections opened in the old role cannot be used in the new one.
  restart_ = restart_ || !previous.empty();
  application_task_.Wake();
  if (options_.on_role_change.empty()) return;
  if (role_changes_.size() == kRoleChangesMax) {
    Say(Level::kWarning, name, "--on-role-change is too slow, and misses the oldest change; make it quicker");
    role_changes_.pop_front();
  }
  role_changes_.push_back(Describe(name, standing));
  role_changes_.back()["REDOUBT_PREVIOUS_ROLE"] = previous;
  hook_task_.Wake();
}

void Application::NoteLease(const std::string& name, BootTime ends) {
  const std::lock_guard lock(mutex_);
  const auto found = databases_.find(name);
  if (found != databases_.end() && ends < std::exchange(found->second.lease_ends, ends))
    application_task_.Wake();
}

void Application::Restart() {
  const std::lock_guard lock(mutex_);
  restart_ = true;
  application_task_.Wake();
}

void Application::Forward(int signal) {
  const std::lock_guard lock(mutex_);
  signals_.push_back(signal);
  application_task_.Wake();
}

std::optional<int> Application::Stop(int signal) {
  application_task_.Stop();
  hook_task_.Stop();
  std::optional<int> status;
  if (application_) status = EndApplication(signal);
  if (hook_) hook_->End(SIGTERM, kStopGrace);
  application_.reset();
  hook_.reset();
  return status;
}

Environment Application::Describe(const std::string& name, const Standing& standing) const {
  return {{"REDOUBT_NODE", node_},
          {"REDOUBT_DATABASE", name},
          {"REDOUBT_PATH", standing.path},
          {"REDOUBT_ROLE", standing.role},
          {"REDOUBT_EPOCH", std::to_string(standing.epoch)}};
}

std::optional<Environment> Application::Wanted() const {
  if (options_.exec.empty() || databases_.empty()) return std::nullopt;
  // Of several databases, the application hears of the first that it cannot write.
  auto described = databases_.begin();
  for (auto database = databases_.begin(); database != databases_.end(); ++database) {
    const std::string& role = database->second.role;
    // A database that is added later does not interrupt a running application until its role is known.
    if (role.empty() && application_ && !restart_) continue;
    if (role.empty() || (role != "primary" && !options_.exec_always)) return std::nullopt;
    if (described->second.role == "primary" && role != "primary") described = database;
  }
  Environment environment = Describe(described->first, described->second);
  environment["LD_PRELOAD"] = preload_;
  return environment;
}

Application::Deadline Application::FirstDeadline() const {
  Deadline first;
  for (const auto& [name, standing] : databases_) {
    if (standing.role != "primary" || standing.lease_ends == BootTime::max()) continue;
    first = {std::min(first.stop, standing.lease_ends - standing.notice),
             std::min(first.kill, standing.lease_ends)};
  }
  return first;
}

int Application::EndApplication(int signal) {
  return application_->End(signal, kStopGrace, [this] {
    const std::lock_guard lock(mutex_);
    return BootNow() >= FirstDeadline().kill;
  });
}

void Application::StartIfItCanWrite(const Environment& environment, const Deadline& deadline) {
  if (BootNow() < deadline.stop && !AnyPrimaryRefusesWrites()) {
    Say(Level::kInfo, "", "starting the application");
    waiting_since_ = Instant::max();
    application_.emplace(options_.exec, environment, application_task_.Waker());
    return application_task_.Wake();
  }
  constexpr Duration kPause = 50ms;
  waiting_since_ = std::min(waiting_since_, Now());
  if (waiting_since_ != Instant::min() && Now() > waiting_since_ + 2s) {
    Say(Level::kWarning, "",
        fmt::format("the application starts once this node takes writes; {} says why it does not",
                    StatusCommandFor()));
    waiting_since_ = Instant::min();
  }
  application_task_.WakeAfter(kPause);
}

bool Application::AnyPrimaryRefusesWrites() {
  std::unique_lock lock(mutex_);
  const std::map<std::string, Standing> databases = databases_;
  lock.unlock();
  for (const auto& [name, standing] : databases) {
    if (standing.role == "primary" && writes_are_off_(name)) return true;
  }
  lock.lock();
  return restart_;
}

void Application::SuperviseApplication() {
  if (exited_) return;
  std::unique_lock lock(mutex_);
  const std::optional<Environment> wanted = Wanted();
  const Deadline deadline = FirstDeadline();
  const bool restart = std::exchange(restart_, false);
  const std::vector<int> signals = std::exchange(signals_, {});
  lock.unlock();

  if (!application_) {
    if (wanted) StartIfItCanWrite(*wanted, deadline);
  } else if (BootNow() >= deadline.stop) {
    // The guard may not have reached it, and another node may start its own once the lease has ended.
    Say(Level::kWarning, "", "stopping the application, since this node's lease cannot be renewed");
    EndApplication(SIGTERM);
    application_.reset();
    application_task_.Wake();
  } else if (restart || !wanted) {
    Say(Level::kInfo, "", "stopping the application");
    EndApplication(SIGTERM);
    application_.reset();
    application_task_.Wake();
  } else if (const std::optional<int> status = application_->ExitStatus()) {
    if (AnyPrimaryRefusesWrites()) {
      Say(Level::kWarning, "",
          fmt::format(
              "the application exited with status {} while writes were refused, and will be started again",
              *status));
      application_.reset();
      return application_task_.Wake();
    }
    Say(*status == 0 ? Level::kInfo : Level::kError, "",
        fmt::format("the application exited with status {}, so the daemon stops", *status));
    exited_ = true;
    on_exit_(*status);
  } else {
    for (const int signal : signals) application_->Signal(signal);
    if (deadline.stop != BootTime::max()) application_task_.WakeAfter(deadline.stop - BootNow());
  }
}

void Application::SuperviseHook() {
  if (hook_) {
    const std::optional<int> status = hook_->ExitStatus();
    if (!status && Now() < hook_deadline_) return hook_task_.WakeAfter(hook_deadline_ - Now());
    if (!status) {
      Say(Level::kWarning, "",
          fmt::format("--on-role-change was killed after {}", FormatDuration(kHookTimeout)));
    } else if (*status != 0) {
      Say(Level::kWarning, "", fmt::format("--on-role-change exited with status {}", *status));
    }
    hook_.reset();
  }
  std::unique_lock lock(mutex_);
  if (role_changes_.empty()) return;
  const Environment environment = std::move(role_changes_.front());
  role_changes_.pop_front();
  lock.unlock();
  try {
    hook_.emplace(options_.on_role_change, environment, hook_task_.Waker());
    hook_deadline_ = Now() + kHookTimeout;
  } catch (const Error& error) {
    Say(Level::kError, "", fmt::format("--on-role-change did not run: {}", error.what()));
  }
  hook_task_.Wake();
}

}  // namespace redoubt
