// Beside a daemon, an application that closes the database leaves its -wal behind. If the daemon is then
// killed before it has mended that (see wal_repair.h), the next connection would rebuild the index and drop
// commits. So a small second process shares the daemon's hold on each primary's index. It sleeps until the
// daemon is gone, mends what is left, and ends.
#pragma once

#include "shared/fs/posix_file.h"

namespace redoubt {

// Call it once, before the process has threads or has opened a database.
void StartWalKeeper();

// For as long as it lives, the keeper answers for this database, which must be open.
class KeptWal {
 public:
  explicit KeptWal(const Path& database);
  KeptWal(const KeptWal&) = delete;
  KeptWal& operator=(const KeptWal&) = delete;
  ~KeptWal();

 private:
  const Path database_;
  PosixFile index_;
};

}  // namespace redoubt
