#include "daemon/application/application.h"

#include <algorithm>
#include <csignal>
#include <ranges>
#include <utility>

#include "daemon/application/preload.h"
#include "shared/base/logging.h"
#include "shared/base/printed_command.h"
#include "shared/base/units.h"

namespace redoubt {
namespace {

// An application that has run this long has recovered from whatever made it exit.
constexpr Duration kSteadyAfter = 10s;

}  // namespace

Application::Application(ApplicationOptions options, bool behind_proxy, std::string node, Hooks hooks)
    : options_(std::move(options)),
      behind_proxy_(behind_proxy),
      node_(std::move(node)),
      preload_(options_.exec.empty() ? "" : PreloadWithGuard()),
      hooks_(std::move(hooks)),
      task_([this] { Step(); },
            [this](const Error& error) {
              Say(Level::kError, "", error.what());
              hooks_.on_exit(1);
            }),
      role_hook_(options_.on_role_change, task_.Waker()),
      emptyings_(doorway_.OnChange(task_.Waker())) {}

Application::~Application() { Stop(SIGTERM); }

void Application::AddDatabase(const DatabaseOptions& database) {
  const std::lock_guard lock(mutex_);
  Standing& standing = databases_[database.name];
  if (standing.path != database.path) {
    restart_ = restart_ || !standing.role.empty();
    standing = {.path = database.path};
  }
  standing.notice = database.failover.lease_ttl / 4;
  standing.dismisses = false;
  Reconsider();
}

void Application::RemoveDatabase(const std::string& name) {
  const std::lock_guard lock(mutex_);
  databases_.erase(name);
  Reconsider();
}

void Application::RoleChanged(const std::string& name, const std::string& role, std::uint32_t epoch) {
  const std::lock_guard lock(mutex_);
  const auto found = databases_.find(name);
  if (found == databases_.end()) return;
  Standing& standing = found->second;
  const std::string previous = std::exchange(standing.role, role);
  standing.epoch = epoch;
  if (previous == role) return;

  Environment environment = Describe(name, standing);
  environment["REDOUBT_PREVIOUS_ROLE"] = previous;
  role_hook_.Queue(name, std::move(environment));
  // Connections opened in the old role cannot be used in the new one.
  restart_ = restart_ || !previous.empty();
  Reconsider();
}

void Application::NoteLease(const std::string& name, BootTime ends) {
  const std::lock_guard lock(mutex_);
  const auto found = databases_.find(name);
  if (found != databases_.end() && ends < std::exchange(found->second.lease_ends, ends)) task_.Wake();
}

void Application::DismissFor(const std::string& name, bool dismissed) {
  const std::lock_guard lock(mutex_);
  if (const auto found = databases_.find(name); found != databases_.end())
    found->second.dismisses = dismissed;
  Reconsider();
}

void Application::DismissForLending(bool dismissed) {
  const std::lock_guard lock(mutex_);
  lending_ = dismissed;
  Reconsider();
}

void Application::HoldRequests(bool holding) {
  const std::lock_guard lock(mutex_);
  holding_ = holding;
  Reconsider();
}

bool Application::IsDismissedFor(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  const auto found = databases_.find(name);
  return found != databases_.end() && found->second.dismisses;
}

bool Application::IsActive() const {
  if (options_.exec.empty() && !behind_proxy_) return false;
  const std::lock_guard lock(mutex_);
  return running_ != Doorway::State::kClosed || !IsDismissed();
}

std::string Application::Problem() const {
  if (const std::string failure = role_hook_.failure();
      behind_proxy_ && options_.exec.empty() && !failure.empty())
    return failure +
           ", so the application may have connections that cannot write; restart it, and send the daemon "
           "SIGUSR1";
  const std::lock_guard lock(mutex_);
  return problem_;
}

void Application::Restart() {
  role_hook_.ForgetFailure();
  const std::lock_guard lock(mutex_);
  restart_ = true;
  Reconsider();
}

void Application::Forward(int signal) {
  const std::lock_guard lock(mutex_);
  signals_.push_back(signal);
  task_.Wake();
}

std::optional<int> Application::Stop(int signal) {
  task_.Stop();
  std::optional<int> status;
  if (program_) status = EndProgram(signal);
  NoteStopped();
  role_hook_.Stop();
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
  if (databases_.empty() || IsDismissed()) return std::nullopt;
  const bool runs_on_followers = options_.exec_always || options_.exec.empty();
  // Of several databases, the application hears of the first that it cannot write.
  auto described = databases_.begin();
  for (auto database = databases_.begin(); database != databases_.end(); ++database) {
    const std::string& role = database->second.role;
    // A database that is added later does not interrupt a running application until its role is known.
    if (role.empty() && running_ != Doorway::State::kClosed && !restart_) continue;
    if (role.empty() || (role != "primary" && !runs_on_followers)) return std::nullopt;
    if (described->second.role == "primary" && role != "primary") described = database;
  }
  Environment environment = Describe(described->first, described->second);
  environment["LD_PRELOAD"] = preload_;
  return environment;
}

Application::Deadline Application::FirstDeadline() const {
  Deadline first;
  for (const auto& [name, standing] : databases_) {
    if (options_.exec.empty() || standing.role != "primary" || standing.lease_ends == BootTime::max())
      continue;
    first = {std::min(first.stop, standing.lease_ends - standing.notice),
             std::min(first.kill, standing.lease_ends)};
  }
  return first;
}

bool Application::IsDismissed() const {
  return lending_ ||
         std::ranges::any_of(databases_, [](const auto& entry) { return entry.second.dismisses; });
}

// The doorway closes at once, and not when the task gets to it.
void Application::Reconsider() {
  doorway_.Set(restart_ || holding_ || IsDismissed() ? Doorway::State::kClosed : running_);
  task_.Wake();
}

void Application::Step() {
  if (exited_) return;
  std::unique_lock lock(mutex_);
  const bool is_running = running_ != Doorway::State::kClosed;
  if (!is_running) signals_.clear();
  lock.unlock();
  is_running ? Supervise() : StartIfItCan();
}

void Application::StartIfItCan() {
  std::unique_lock lock(mutex_);
  if (std::exchange(restart_, false)) next_start_ = {};
  const std::optional<Environment> environment = Wanted();
  const Deadline deadline = FirstDeadline();
  if (!environment) problem_.clear();
  lock.unlock();
  if (!environment || (options_.exec.empty() && !role_hook_.idle())) return;
  if (Now() < next_start_) return task_.WakeAfter(next_start_ - Now());

  if (!options_.exec.empty() && (BootNow() >= deadline.stop || IsKeptFromWriting())) {
    waiting_since_ = std::min(waiting_since_, Now());
    if (waiting_since_ != Instant::min() && Now() > waiting_since_ + 2s) {
      Say(Level::kWarning, "",
          fmt::format("the application starts once this node takes writes; {} says why it does not",
                      StatusCommandFor()));
      waiting_since_ = Instant::min();
    }
    return task_.WakeAfter(waiting_since_ == Instant::min() ? 50ms : 2ms);
  }
  waiting_since_ = Instant::max();

  lock.lock();
  if (restart_ || IsDismissed()) return;  // Either has woken the task.
  const auto is_standby = [](const auto& entry) { return entry.second.role == "standby"; };
  const auto is_primary = [](const auto& entry) { return entry.second.role == "primary"; };
  running_ = std::ranges::none_of(databases_, is_standby) && std::ranges::any_of(databases_, is_primary)
                 ? Doorway::State::kOpenOnPrimary
                 : Doorway::State::kOpenOnFollower;
  Reconsider();
  lock.unlock();
  if (options_.exec.empty()) return;
  Say(Level::kInfo, "", "starting the application");
  program_.emplace(options_.exec, *environment, task_.Waker());
  started_ = Now();
  guard_check_ = {};
}

bool Application::IsKeptFromWriting() {
  std::unique_lock lock(mutex_);
  const std::map<std::string, Standing> databases = databases_;
  lock.unlock();
  for (const auto& [name, standing] : databases) {
    if (standing.role == "primary" && hooks_.writes_are_off(name)) return true;
  }
  lock.lock();
  return restart_;
}

void Application::Supervise() {
  std::unique_lock lock(mutex_);
  // Once the doorway has closed, the stop is carried through.
  const bool must_stop = restart_ = restart_ || !Wanted();
  if (must_stop) doorway_.Set(Doorway::State::kClosed);
  const Deadline deadline = FirstDeadline();
  const std::vector<int> signals = std::exchange(signals_, {});
  if (program_ && Now() >= started_ + kSteadyAfter) {
    problem_.clear();
    backoff_ = {};
  }
  lock.unlock();

  if (deadline.stop != BootTime::max()) task_.WakeAfter(deadline.stop - BootNow());
  if (BootNow() >= deadline.stop) {
    // The guard may not have reached it, and another node may start its own once the lease has ended.
    Say(Level::kWarning, "", "stopping the application, since this node's lease cannot be renewed");
    Restart();
    EndProgram(SIGTERM);
    return NoteStopped();
  }
  if (must_stop) {
    if (!Drain()) return;
    if (program_) Say(Level::kInfo, "", "stopping the application");
    if (program_) EndProgram(SIGTERM);
    return NoteStopped();
  }
  if (!program_) return;
  if (const std::optional<int> status = program_->ExitStatus()) return HandleExit(*status);
  for (const int signal : signals) program_->Signal(signal);
  if (std::ranges::contains(signals, SIGHUP)) hung_up_ = Now();
  if (backoff_ > Duration()) task_.WakeAfter(started_ + kSteadyAfter - Now());
  CheckGuard();
}

bool Application::Drain() {
  if (doorway_.empty()) return true;
  draining_since_ = std::min(draining_since_, Now());
  if (const Duration left = draining_since_ + options_.drain - Now(); left > Duration()) {
    task_.WakeAfter(left);
    return false;
  }
  Say(Level::kWarning, "",
      fmt::format("some requests had not ended after {}, and may fail; --proxy-drain gives them longer",
                  FormatDuration(options_.drain)));
  return true;
}

int Application::EndProgram(int signal) {
  doorway_.NoteStop();
  return program_->End(signal, kStopGrace, [this] {
    const std::lock_guard lock(mutex_);
    return BootNow() >= FirstDeadline().kill;
  });
}

void Application::NoteStopped() {
  program_.reset();
  draining_since_ = Instant::max();
  const std::lock_guard lock(mutex_);
  running_ = Doorway::State::kClosed;
  Reconsider();
}

void Application::HandleExit(int status) {
  const bool on_follower = running_ == Doorway::State::kOpenOnFollower;  // Only this task changes it.
  const bool was_refused = IsKeptFromWriting();
  const bool was_hung_up = status == 128 + SIGHUP && Now() < hung_up_ + kStopGrace;
  if (was_refused || was_hung_up) {
    Say(Level::kWarning, "",
        fmt::format("the application exited with status {} {}, and will be started again", status,
                    was_refused ? "while writes were refused" : "on SIGHUP"));
  } else if (on_follower || behind_proxy_) {
    // A standby must go on replicating, and a proxy has clients to hold.
    next_start_ = Now() + backoff_;
    Say(Level::kError, "",
        fmt::format("the application exited with status {}, and will be started again", status));
    const std::lock_guard lock(mutex_);
    if (backoff_ > Duration())
      problem_ = fmt::format(
          "the application keeps exiting, last with status {}; its output is in the daemon's log", status);
    backoff_ = std::clamp<Duration>(2 * backoff_, 100ms, 5s);
  } else {
    Say(status == 0 ? Level::kInfo : Level::kError, "",
        fmt::format("the application exited with status {}, so the daemon stops", status));
    exited_ = true;
    return hooks_.on_exit(status);
  }
  NoteStopped();
}

void Application::CheckGuard() {
  if (behind_proxy_ || guard_check_.is_over() || Now() > started_ + 1min) return;
  std::unique_lock lock(mutex_);
  std::vector<Path> paths;
  for (const auto& [name, standing] : databases_ | std::views::take(16)) {
    if (standing.role == "primary") paths.push_back(standing.path);
  }
  lock.unlock();
  if (const std::string finding = guard_check_.Look(paths, program_->id()); !finding.empty())
    Say(Level::kWarning, "", finding);
  task_.WakeAfter(GuardCheck::kEvery);
}

}  // namespace redoubt
