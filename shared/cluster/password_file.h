#pragma once

#include "shared/fs/file_system.h"

namespace redoubt {

// The one line of a file, without a byte-order mark or line ends. Spaces count. An error never quotes the
// file.
std::string ReadPasswordFile(const Path& path);

}  // namespace redoubt
