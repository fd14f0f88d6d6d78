#include "daemon/application/role_hook.h"

#include <csignal>

#include "shared/base/logging.h"
#include "shared/base/units.h"

namespace redoubt {
namespace {

// One that hangs must not hold back the next for ever.
constexpr Duration kHookTimeout = 60s;
constexpr std::size_t kRoleChangesMax = 4096;

}  // namespace

RoleHook::RoleHook(std::string command, Waker on_idle)
    : command_(std::move(command)),
      on_idle_(std::move(on_idle)),
      task_([this] { Step(); }, [](const Error& error) { Say(Level::kError, "", error.what()); }) {}

void RoleHook::Queue(const std::string& database, Environment environment) {
  if (command_.empty()) return;
  const std::lock_guard lock(mutex_);
  if (changes_.size() == kRoleChangesMax) {
    Say(Level::kWarning, database,
        "--on-role-change is too slow, and misses the oldest change; make it quicker");
    changes_.pop_front();
  }
  changes_.push_back(std::move(environment));
  busy_ = true;
  task_.Wake();
}

bool RoleHook::idle() const {
  const std::lock_guard lock(mutex_);
  return !busy_;
}

std::string RoleHook::failure() const {
  const std::lock_guard lock(mutex_);
  return failure_;
}

void RoleHook::ForgetFailure() { NoteOutcome({}); }

void RoleHook::NoteOutcome(std::string failure) {
  if (!failure.empty()) Say(Level::kWarning, "", failure);
  const std::lock_guard lock(mutex_);
  failure_ = std::move(failure);
}

void RoleHook::Stop() {
  task_.Stop();
  if (run_) run_->End(SIGTERM, kStopGrace);
  run_.reset();
}

void RoleHook::Step() {
  if (run_) {
    const std::optional<int> status = run_->ExitStatus();
    if (!status && Now() < deadline_) return task_.WakeAfter(deadline_ - Now());
    NoteOutcome(!status        ? "--on-role-change was killed after " + FormatDuration(kHookTimeout)
                : *status != 0 ? fmt::format("--on-role-change exited with status {}", *status)
                               : "");
    run_.reset();
  }
  std::unique_lock lock(mutex_);
  busy_ = !changes_.empty();
  if (!busy_) return on_idle_();
  const Environment environment = std::move(changes_.front());
  changes_.pop_front();
  lock.unlock();
  try {
    run_.emplace(command_, environment, task_.Waker());
    deadline_ = Now() + kHookTimeout;
  } catch (const Error& error) {
    NoteOutcome(fmt::format("--on-role-change did not run: {}", error.what()));
  }
  task_.Wake();
}

}  // namespace redoubt
