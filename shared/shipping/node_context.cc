#include "shared/shipping/node_context.h"

#include <unistd.h>

#include <climits>

#include "shared/base/random.h"

namespace redoubt {

std::uint64_t ThisRun() {
  static const std::uint64_t run = RandomId();
  return run;
}

std::string HostName() {
  char name[HOST_NAME_MAX + 1] = {};
  ::gethostname(name, HOST_NAME_MAX);
  return name;
}

}  // namespace redoubt
