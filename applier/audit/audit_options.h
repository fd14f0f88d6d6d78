#pragma once

#include "shared/base/units.h"
#include "shared/fs/file_system.h"

namespace redoubt {

struct AuditOptions {
  Path folder;  // Empty if there is no audit log.
  std::uint64_t file_bytes = 64 * kMiB;
  unsigned files_kept = 0;  // 0 keeps all.

  friend bool operator==(const AuditOptions&, const AuditOptions&) = default;
};

}  // namespace redoubt
