#include "daemon/application/process_group.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <regex>
#include <thread>
#include <utility>
#include <vector>

namespace redoubt {
namespace {

// The keeper reads the group's number from a pipe, and kills the group when the daemon's end closes.
// PR_SET_PDEATHSIG would reach neither the command's children nor outlast the thread that set it.
constexpr const char* kKeeperScript = R"(read -r group <&3 && { read -r _ <&3; kill -9 "-$group"; } 2>&-)";
constexpr const char* kLeaderScript = R"(echo $$ >&3 && exec /bin/sh -c "$0" 3>&-)";
constexpr int kLifelineFd = 3;

// The shell's command that undoes RaiseOpenFileLimit.
std::string restore_limit;

// The service manager's variables are meant for the daemon alone.
bool IsForDaemon(std::string_view name) {
  return name == "NOTIFY_SOCKET" || name == "WATCHDOG_USEC" || name == "WATCHDOG_PID";
}

// Debian's shell stays between the daemon and even a single program, and would die of signals meant for that.
std::string WithoutShellBetween(const std::string& command) {
  static const std::regex quoted(R"('[^']*'|"([^"\\]|\\.)*"|\\.|[<>]&)"), first_word(R"(^\s*(\S*))");
  constexpr std::size_t kSimpleBytesMax = 4096;
  std::smatch word;
  if (command.size() > kSimpleBytesMax || !std::regex_search(command, word, first_word)) return command;
  const bool compound = std::regex_replace(command, quoted, "").find_first_of(";&|(\n") != std::string::npos;
  if (compound || word[1] == "exec" || word[1] == "exit" || word[1] == ".") return command;
  return (!word[1].str().contains('=') ? "exec " : "exec env ") + command;
}

// In a session of its own, so that a signal from the terminal arrives only once, through the daemon.
pid_t StartShell(const char* script, const std::string& argument, const Environment& added, int lifeline) {
  std::vector<std::string> assignments;
  for (const auto& [name, value] : added) assignments.push_back(name + "=" + value);
  std::vector<char*> environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string name(text.substr(0, text.find('=')));
    if (!added.contains(name) && !IsForDaemon(name)) environment.push_back(*entry);
  }
  for (std::string& assignment : assignments) environment.push_back(assignment.data());
  environment.push_back(nullptr);

  sigset_t none, all;
  sigemptyset(&none);
  sigfillset(&all);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, lifeline, kLifelineFd);
  posix_spawn_file_actions_addclosefrom_np(&actions, kLifelineFd + 1);

  const char* arguments[] = {"sh", "-c", script, argument.c_str(), nullptr};
  pid_t pid = 0;
  const int error =
      posix_spawn(&pid, "/bin/sh", &actions, &attributes, const_cast<char**>(arguments), environment.data());
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  errno = error;
  if (error != 0) throw SystemError("start", "/bin/sh");
  return pid;
}

}  // namespace

int ExitStatusOf(int raw) { return WIFSIGNALED(raw) ? 128 + WTERMSIG(raw) : WEXITSTATUS(raw); }

void RaiseOpenFileLimit() {
  constexpr rlim_t kEnough = 1 << 17;
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  const rlim_t raised = std::min(limit.rlim_max, kEnough);
  if (raised <= limit.rlim_cur) return;
  restore_limit = fmt::format("ulimit -Sn {}; ", std::exchange(limit.rlim_cur, raised));
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

ProcessGroup::ProcessGroup(const std::string& command, const Environment& added, Callback on_exit) {
  int ends[2];
  if (::pipe2(ends, O_CLOEXEC) != 0) throw SystemError("make a pipe for", command);
  lifeline_ = ends[1];
  try {
    keeper_ = StartShell(kKeeperScript, "redoubt-keeper", {}, ends[0]);
    leader_ =
        StartShell((restore_limit + kLeaderScript).c_str(), WithoutShellBetween(command), added, lifeline_);
  } catch (const Error&) {
    ::close(ends[0]);
    DismissKeeper();
    throw;
  }
  ::close(ends[0]);
  Spawn(Lane::kControl, [leader = leader_, on_exit = std::move(on_exit)] {
    siginfo_t info{};
    TEMP_FAILURE_RETRY(::waitid(P_PID, leader, &info, WEXITED | WNOWAIT));
    on_exit();
  });
}

ProcessGroup::~ProcessGroup() {
  End(SIGKILL, {});
  DismissKeeper();
}

void ProcessGroup::DismissKeeper() {
  if (keeper_ != 0) {
    ::kill(keeper_, SIGKILL);
    TEMP_FAILURE_RETRY(::waitpid(keeper_, nullptr, 0));
  }
  ::close(lifeline_);
}

std::optional<int> ProcessGroup::ExitStatus() {
  int raw = 0;
  // When the daemon is a container's first process, the command's orphans are its children too.
  for (pid_t ended = 0; (ended = ::waitpid(-leader_, &raw, WNOHANG)) > 0;) {
    if (ended == leader_) status_ = ExitStatusOf(raw);
  }
  return status_;
}

void ProcessGroup::Signal(int signal) {
  if (!ExitStatus()) ::kill(leader_, signal);
}

bool ProcessGroup::Empty() { return ExitStatus() && ::kill(-leader_, 0) != 0; }

int ProcessGroup::End(int signal, Duration grace, const std::function<bool()>& overdue) {
  if (Empty()) return *status_;
  ::kill(-leader_, signal);
  // Nothing announces that a group has emptied.
  for (const Instant deadline = Now() + grace; Now() < deadline; std::this_thread::sleep_for(2ms)) {
    if (Empty()) return *status_;
    if (overdue && overdue()) break;
  }
  ::kill(-leader_, SIGKILL);
  while (!ExitStatus()) std::this_thread::sleep_for(1ms);
  return *status_;
}

}  // namespace redoubt
