// Which commit an operator's moment stands for.
#pragma once

#include "daemon/offline/open_folder.h"

namespace redoubt {

// At most one is set. With none, it is the log's last commit.
struct Moment {
  std::optional<WallTime> time;
  std::optional<EpochLsa> lsa, before;

  int choices() const { return time.has_value() + lsa.has_value() + before.has_value(); }
};

struct Chosen {
  Commit commit;
  std::string remark;  // Whole lines, for the operator.
};

// Throws Fault::kNotKept, naming the restorable range, if the moment lies outside it, and
// Fault::kRefused, naming the commits, if a wrong clock has made it ambiguous.
Chosen ChooseCommit(const OpenFolder& source, const Moment& moment);

}  // namespace redoubt
