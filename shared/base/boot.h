#pragma once

#include <fstream>
#include <string>

namespace redoubt {

// Differs after each start of the machine. Empty if it cannot be read.
inline const std::string& BootId() {
  static const std::string boot = [] {
    std::string id;
    std::ifstream("/proc/sys/kernel/random/boot_id") >> id;
    return id;
  }();
  return boot;
}

}  // namespace redoubt
