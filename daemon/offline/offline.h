// The commands that need no daemon. Each prints its result, and throws its error.
#pragma once

#include <optional>

#include "daemon/offline/target_choice.h"

namespace redoubt {

// Shows long work on standard error.
Progress ProgressOnTerminal();

void VerifyArchiveCommand(const LogSource& source);
void RestoreCommand(const LogSource& from, const Path& output, const Moment& moment);
void RestoreInPlaceCommand(const Path& database, const Path& data_dir, const Path& log_key,
                           const Moment& moment);
void LogCommand(const LogSource& log_source, std::optional<EpochLsa> from, bool json);
void AdoptCommand(const Path& database, const Path& data_dir, const Path& log_key);
// It reads no log, and so works even if the key is lost.
void ReleaseCommand(const Path& database, const Path& data_dir, const Path& log_key);
void DecryptCommand(const Path& file, const Path& output, const Path& log_key);

}  // namespace redoubt
