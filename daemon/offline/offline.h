// The commands that need no daemon. Each prints its result, and throws its error.
#pragma once

#include <optional>

#include "daemon/offline/target_choice.h"

namespace redoubt {

// Shows long work on standard error.
Progress ProgressOnTerminal();

// Where work that has no data directory keeps its files.
Path TemporaryFiles();

void VerifyArchiveCommand(const LogSource& source);
void RestoreCommand(const LogSource& from, const Path& output, const Moment& moment);
void RestoreInPlaceCommand(const Path& database, const Path& data_dir, const Moment& moment);
void LogCommand(const LogSource& log_source, std::optional<EpochLsa> from, bool json);
void AdoptCommand(const Path& database, const Path& data_dir);
void ReleaseCommand(const Path& database, const Path& data_dir);

}  // namespace redoubt
