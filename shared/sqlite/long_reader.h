#pragma once

#include <tuple>

#include "shared/base/clock.h"
#include "shared/sqlite/database_file.h"

namespace redoubt {

// Notices a read transaction that keeps the -wal from restarting. Call it about once a second.
class LongReaderWatch {
 public:
  struct Finding {
    std::string text;  // Empty if there is no such reader.
    bool is_new = false;
    bool is_harmful = false;  // The -wal has passed its usual bound.
  };

  Finding Look(DatabaseFile& database);

 private:
  std::tuple<std::uint64_t, int, FrameNumber> oldest_;  // The WAL's salts, a read slot and its mark.
  Instant since_ = Instant::max();
  bool reported_ = false;
};

}  // namespace redoubt
