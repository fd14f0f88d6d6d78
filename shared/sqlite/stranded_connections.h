#pragma once

#include "shared/sqlite/database_file.h"

namespace redoubt {

// A connection whose -shm was deleted goes on with that one. It sees no new commit, and no one sees its own.
// This watches for such connections after the daemon has let go of the file. For one thread at a time.
class StrandedConnections {
 public:
  // Call it before the database is closed.
  void Note(DatabaseFile& database);
  // Empty once they have all been closed.
  std::string Problem();

 private:
  Path path_;
  std::vector<std::unique_ptr<PosixFile>> deleted_;
};

}  // namespace redoubt
