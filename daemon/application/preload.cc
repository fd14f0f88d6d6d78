#include "daemon/application/preload.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "daemon/application/process_group.h"
#include "shared/base/error.h"
#include "shared/base/poll.h"
#include "shared/fs/file_system.h"

namespace redoubt {
namespace {

constexpr const char* kGuardLibrary = "libredoubt_guard.so";

std::vector<char*> ArgumentsOf(const std::vector<std::string>& command) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  return arguments;
}

// Returns only if it fails. A program inherits ignored and blocked signals, and does not expect ours.
void Become(const std::vector<char*>& arguments) {
  sigset_t none;
  sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  std::signal(SIGPIPE, SIG_DFL);
  std::signal(SIGXFSZ, SIG_DFL);
  ::execvp(arguments.front(), arguments.data());
}

}  // namespace

// Beside the program in a build, and under lib/ once installed.
Path FindGuardLibrary() {
  const Path folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  const Path installed = folder.parent_path() / "lib" / kGuardLibrary;
  for (const Path& path : {folder / kGuardLibrary, installed}) {
    if (RealFileSystem().Exists(path)) return path;
  }
  throw Error(Fault::kFailed, fmt::format("cannot find {}", kGuardLibrary),
              fmt::format("put it in {} or {}", folder.native(), installed.parent_path().native()));
}

std::string PreloadWithGuard() {
  const std::string library = FindGuardLibrary();
  // The loader would split the path, warn, and run the program unguarded.
  if (library.find_first_of(" :") != std::string::npos) {
    throw Error(Fault::kFailed,
                fmt::format("{} cannot be preloaded, as its path has a space or a colon", library),
                "install redoubt in another folder");
  }
  const char* others = std::getenv("LD_PRELOAD");
  return others == nullptr || *others == '\0' ? library : library + ":" + others;
}

void RunGuarded(const std::vector<std::string>& command) {
  ::setenv("LD_PRELOAD", PreloadWithGuard().c_str(), 1);
  Become(ArgumentsOf(command));
  throw SystemError("run", command.front());
}

int RunUnguarded(const std::vector<std::string>& command, const std::function<bool()>& abandon) {
  if (const char* const preloaded = std::getenv("LD_PRELOAD")) {
    std::vector<std::string> libraries = absl::StrSplit(preloaded, absl::ByAnyChar(": "), absl::SkipEmpty());
    std::erase_if(libraries, [](const std::string& library) { return library.ends_with(kGuardLibrary); });
    ::setenv("LD_PRELOAD", absl::StrJoin(libraries, ":").c_str(), 1);
  }
  const std::vector<char*> arguments = ArgumentsOf(command);
  const std::string failure =
      fmt::format("redoubt: cannot run {}; check its name and its mode\n", command.front());
  // Signals must reach all that it starts. But a group of its own could not use the terminal, which does that
  // anyway.
  const bool has_group = ::isatty(STDIN_FILENO) == 0;
  const pid_t parent = ::getpid();
  const pid_t child = ::fork();
  if (child < 0) throw SystemError("run", command.front());
  if (has_group) ::setpgid(child, child);
  if (child == 0) {
    if (::prctl(PR_SET_PDEATHSIG, SIGTERM) == 0 && ::getppid() == parent) Become(arguments);
    std::ignore = ::write(STDERR_FILENO, failure.data(), failure.size());
    ::_exit(127);
  }
  // This process must stay, to hand the database back.
  static std::atomic<pid_t> running;
  running = has_group ? -child : child;
  for (const int signal : {SIGINT, SIGQUIT, SIGTERM, SIGHUP}) {
    std::signal(signal, [](int received) {
      if (running < 0 || received == SIGTERM || received == SIGHUP) ::kill(running, received);
    });
  }
  int raw = 0;
  bool abandoned = false;
  PollUntil(Duration::max(), [&] {
    if (!abandoned && abandon()) abandoned = ::kill(running, SIGTERM) == 0;
    return ::waitpid(child, &raw, WNOHANG) == child;
  });
  for (const int signal : {SIGINT, SIGQUIT, SIGTERM, SIGHUP}) std::signal(signal, SIG_DFL);
  return ExitStatusOf(raw);
}

}  // namespace redoubt
