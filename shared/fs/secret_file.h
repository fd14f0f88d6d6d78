// Small files of text that hold a password or a key.
#pragma once

#include "shared/fs/file_system.h"

namespace redoubt {

// As UTF-8, however an editor has saved it. Throws Fault::kUsage, which calls the file `what`.
std::string ReadSecretFile(const Path& path, std::string_view what);
// Its lines without the spaces around them, less blank ones and comments.
std::vector<std::string> ReadSecretLines(const Path& path, std::string_view what);

// False if the file exists. Of two that try at once, one succeeds.
bool CreateSecretFile(const Path& path, std::string_view text);

}  // namespace redoubt
