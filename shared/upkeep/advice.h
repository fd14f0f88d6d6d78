// The arguments of commands that work on a database's files, for a message that prints one.
#pragma once

#include "shared/base/printed_command.h"
#include "shared/fs/file_system.h"

namespace redoubt {

// " --log-key FILE", or nothing if there is none.
std::string LogKeyArgument(const Path& log_key);
// "app.db", with --data-dir and --log-key where those are needed.
std::string DatabaseArguments(const Path& database, const Path& data_dir, const Path& log_key);

}  // namespace redoubt
