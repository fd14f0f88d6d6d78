#pragma once

#include "applier/rows/cursor.h"

namespace redoubt {

// What a table replica's file still holds of the tables that its filter no longer lets through.
struct LeftBehind {
  std::vector<std::string> remarks;  // A sentence for each table.
  std::string problem;               // If one of them is excluded or withheld.
};

LeftBehind FindLeftBehind(const Path& replica, const std::vector<KnownObjects::Object>& released,
                          const Verdicts& verdicts);

}  // namespace redoubt
