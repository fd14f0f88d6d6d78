#pragma once

#include <string>
#include <vector>

#include "shared/base/clock.h"
#include "shared/fs/file_system.h"

namespace redoubt {

// Finds out whether the guard has reached a program that has just been started, before it commits without it.
class GuardCheck {
 public:
  static constexpr Duration kEvery = 250ms;

  // What to tell the operator, once a process of that group has one of the databases open unguarded under
  // --sync.
  std::string Look(const std::vector<Path>& databases, int process_group);
  bool is_over() const { return is_over_; }

 private:
  Instant next_look_;
  int suspect_ = 0;
  bool is_over_ = false;
};

}  // namespace redoubt
