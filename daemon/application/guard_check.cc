#include "daemon/application/guard_check.h"

#include <fmt/format.h>
#include <unistd.h>

#include <fstream>
#include <utility>

#include "primary/guard/guard_file.h"
#include "shared/sqlite/lock_holders.h"

namespace redoubt {
namespace {

// Also if that cannot be told.
bool MayBeGuarded(int process) {
  std::ifstream maps(fmt::format("/proc/{}/maps", process));
  bool has_read = false;
  for (std::string line; std::getline(maps, line); has_read = true) {
    if (line.contains(guard::kBadge)) return true;
  }
  return !has_read;
}

}  // namespace

std::string GuardCheck::Look(const std::vector<Path>& databases, int process_group) {
  if (Now() < next_look_) return {};
  next_look_ = Now() + kEvery / 2;
  const int earlier_suspect = std::exchange(suspect_, 0);
  is_over_ = true;
  for (const Path& database : databases) {
    if (!RealFileSystem().Exists(database.native() + guard::kSuffix)) continue;
    is_over_ = false;
    for (const int process : LockHolders(database)) {
      if (::getpgid(process) != process_group || MayBeGuarded(process)) continue;
      // It may load the guard just after it opens the database.
      suspect_ = process;
      if (process != earlier_suspect) return {};
      is_over_ = true;
      return fmt::format(
          "the guard did not reach process {}, which has its own SQLite, so --sync does not cover its "
          "commits; "
          "put a web application behind --proxy, or have it load the guard as an extension",
          DescribeProcess(process));
    }
  }
  return {};
}

}  // namespace redoubt
