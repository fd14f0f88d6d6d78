// Small files that are replaced whole, and start with a u64 XXH3 of the rest.
#pragma once

#include <optional>

#include "shared/fs/file_system.h"

namespace redoubt {

// Nothing if it is missing or damaged.
std::optional<std::string> ReadCheckedFile(FileSystem& fs, const Path& path);
void WriteCheckedFile(FileSystem& fs, const Path& path, std::string_view bytes);

}  // namespace redoubt
