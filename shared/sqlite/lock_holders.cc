#include "shared/sqlite/lock_holders.h"

#include <fmt/format.h>
#include <unistd.h>

#include <fstream>
#include <set>
#include <sstream>

#include "shared/fs/posix_file.h"

namespace redoubt {

std::vector<int> LockHolders(const Path& database) {
  const std::optional<FileIdentity> identity = IdentifyFile(database);
  if (!identity) return {};
  // A line reads "7: POSIX ADVISORY READ 1234 08:01:5678 1073741826 1073742335". Overlay file systems show
  // another device there than stat does, so SQLite's own range of bytes stands in for it.
  const std::string inode = fmt::format(":{}", identity->inode);
  std::set<int> holders;
  std::ifstream locks("/proc/locks");
  for (std::string line; std::getline(locks, line);) {
    std::string number, kind, advisory, mode, file, start;
    int process = 0;
    std::istringstream(line) >> number >> kind >> advisory >> mode >> process >> file >> start;
    if (process > 0 && process != ::getpid() && file.ends_with(inode) && start == "1073741826")
      holders.insert(process);
  }
  return {holders.begin(), holders.end()};
}

std::string DescribeProcess(int process) {
  std::string command;
  std::ifstream file(fmt::format("/proc/{}/comm", process));
  return std::getline(file, command) ? fmt::format("{} ({})", process, command) : std::to_string(process);
}

}  // namespace redoubt
