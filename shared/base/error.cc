#include "shared/base/error.h"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace redoubt {

Error SystemError(std::string_view action, std::string_view subject) {
  const int code = errno;
  const std::string cause =
      fmt::format("cannot {} {}: {}", action, subject, std::generic_category().message(code));
  switch (code) {
    case ENOSPC:
    case EDQUOT:
      return {Fault::kFailed, cause, "the disk is full: free some space on it"};
    case EACCES:
    case EPERM:
    case EROFS:
      return {Fault::kRefused, cause, "run redoubt as a user who may read and write it and its folder"};
    case EMFILE:
      return {Fault::kFailed, cause, "raise the limit on open files (ulimit -n, or LimitNOFILE)"};
    default:
      return {Fault::kFailed, cause};
  }
}

void CheckFailed(const char* condition, const char* file, int line) {
  fmt::print(stderr, "redoubt: internal check failed at {}:{}: {}; please report this\n", file, line,
             condition);
  std::abort();
}

}  // namespace redoubt
