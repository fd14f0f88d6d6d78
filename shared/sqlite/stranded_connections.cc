#include "shared/sqlite/stranded_connections.h"

#include <fcntl.h>

#include "shared/sqlite/lock_holders.h"

namespace redoubt {

void StrandedConnections::Note(DatabaseFile& database) {
  constexpr std::size_t kWatchedMax = 4;
  const PosixFile& index = database.index().file();
  if (index.LinkCount() != 0 || deleted_.size() == kWatchedMax) return;
  path_ = index.path();
  // Opened anew, so that it shares none of the daemon's own locks.
  deleted_.push_back(std::make_unique<PosixFile>(fmt::format("/proc/self/fd/{}", index.fd()), O_RDONLY));
}

std::string StrandedConnections::Problem() {
  for (; !deleted_.empty(); deleted_.pop_back()) {
    const std::optional<int> holder = deleted_.back()->HolderOfBytes(kIndexInUseByte, 1);
    if (!holder) continue;
    return fmt::format(
        "{} was deleted, and {} still uses it, so that reads old rows, and what it writes is not replicated "
        "and "
        "may be lost; restart it now",
        path_.native(), *holder > 0 ? "process " + DescribeProcess(*holder) : "some process");
  }
  return {};
}

}  // namespace redoubt
