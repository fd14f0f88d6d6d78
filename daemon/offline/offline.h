// The commands that need no daemon. Each prints its result, and throws its error.
#pragma once

#include <optional>

#include "daemon/offline/target_choice.h"

namespace redoubt {

// Shows long work on standard error.
Progress ProgressOnTerminal();

void RestoreCommand(const Path& data_dir, const Path& output, const Moment& moment);
void RestoreInPlaceCommand(const Path& database, const Path& data_dir, const Moment& moment);
void LogCommand(const Path& data_dir, std::optional<EpochLsa> from, bool json);
void AdoptCommand(const Path& database, const Path& data_dir);
void ReleaseCommand(const Path& database, const Path& data_dir);

}  // namespace redoubt
