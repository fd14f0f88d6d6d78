#include "daemon/application/preload.h"

#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "shared/base/error.h"
#include "shared/fs/file_system.h"

namespace redoubt {

// Beside the program in a build, and under lib/ once installed.
Path FindGuardLibrary() {
  constexpr const char* kName = "libredoubt_guard.so";
  const Path folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  const Path installed = folder.parent_path() / "lib" / kName;
  for (const Path& path : {folder / kName, installed}) {
    if (RealFileSystem().Exists(path)) return path;
  }
  throw Error(Fault::kFailed, fmt::format("cannot find {}", kName),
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
  if (command.empty()) throw Error(Fault::kUsage, "no command was given", "use: redoubt run -- COMMAND");
  ::setenv("LD_PRELOAD", PreloadWithGuard().c_str(), 1);
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  // A program inherits ignored and blocked signals, and does not expect ours.
  sigset_t none;
  sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  std::signal(SIGPIPE, SIG_DFL);
  std::signal(SIGXFSZ, SIG_DFL);
  ::execvp(arguments.front(), arguments.data());
  throw SystemError("run", command.front());
}

}  // namespace redoubt
