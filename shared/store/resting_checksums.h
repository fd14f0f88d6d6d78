// The checksums of a database file's pages, kept from a clean stop to the next start, which then need not
// wait for a scan. They hold only while nothing has written or touched the file, and only until the machine
// restarts, since a power cut can take a file's times back.
#pragma once

#include "shared/fs/posix_file.h"
#include "shared/store/data_folder.h"

namespace redoubt {

// `checksums` must be those of the file alone, which nothing may be writing. A small file gets none.
void SaveRestingChecksums(const DataFolder& folder, const PosixFile& file, const PageChecksums& checksums);
// Empty unless they still hold. They are given only once.
PageChecksums TakeRestingChecksums(const DataFolder& folder, const PosixFile& file);

// How soon after such a start the file is read after all, in the background, since a disk changes no times
// when it fails.
inline constexpr Duration kInspectionAfterRest = 5s;

}  // namespace redoubt
