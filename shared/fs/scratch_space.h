#pragma once

#include "shared/fs/file_system.h"

namespace redoubt {

// Where work keeps what does not fit in memory.
struct Scratch {
  FileSystem* fs = nullptr;
  Path folder;
};

}  // namespace redoubt
