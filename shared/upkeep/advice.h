// Commands that a message tells the operator to run.
#pragma once

#include "shared/fs/file_system.h"

namespace redoubt {

// One word for a shell, whatever is in it.
std::string ShellWord(const std::string& text);

// "app.db", or "app.db --data-dir /var/app" where that is needed.
std::string DatabaseArguments(const Path& database, const Path& data_dir);

}  // namespace redoubt
