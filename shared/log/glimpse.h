#pragma once

#include <optional>

#include "shared/log/payloads.h"
#include "shared/sqlite/wal_format.h"

namespace redoubt {

// All that a database's readers could have seen at one moment, which the log may not have yet.
struct Glimpse {
  std::optional<Lsa> commit;  // Once it has: a commit that is no earlier.

  // Until then, what a primary's capture knows the moment by.
  std::optional<WalIndexHeader> header;
  std::uint64_t pass = 0;
};

}  // namespace redoubt
