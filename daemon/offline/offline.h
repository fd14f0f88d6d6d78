// The commands that need no daemon. Each prints its result, and throws its error.
#pragma once

#include <optional>

#include "shared/base/clock.h"
#include "shared/fs/file_system.h"
#include "shared/log/lsa.h"

namespace redoubt {

void RestoreCommand(const Path& data_dir, const Path& output, std::optional<WallTime> to_time,
                    std::optional<EpochLsa> to_lsa);
void LogCommand(const Path& data_dir, std::optional<EpochLsa> from, bool json);
void AdoptCommand(const Path& database, const Path& data_dir);
void ReleaseCommand(const Path& database, const Path& data_dir);

}  // namespace redoubt
