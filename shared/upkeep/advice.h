// The arguments of commands that work on a database's files, for a message that prints one.
#pragma once

#include "shared/base/printed_command.h"
#include "shared/fs/file_system.h"

namespace redoubt {

// "app.db", or "app.db --data-dir /var/app" where that is needed.
std::string DatabaseArguments(const Path& database, const Path& data_dir);

}  // namespace redoubt
