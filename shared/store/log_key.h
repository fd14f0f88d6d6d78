// What --log-key does to a data directory.
#pragma once

#include "shared/base/progress.h"
#include "shared/fs/sealed_disk.h"

namespace redoubt {

// The file system through which a data directory is read and written. It encrypts each file there that may
// hold a value, if `key_file` is not empty. Throws Fault::kUsage for a bad key file.
SealedDisk DataDisk(FileSystem& inner, const Path& data_dir, const Path& key_file);

// Throws Fault::kRefused if any file needs a key that `disk` lacks. It writes nothing. Call it before
// recovery, which must never take such a file for a lost one.
void RequireLogKeys(SealedDisk& disk, const Path& data_dir);

// Reads the key file again. Empty while that has the key in use.
std::string LogKeyProblem(const SealedDisk& disk);

// Gives the first key to each file that is plain or has another, and returns how many there were. Each is
// replaced atomically. The directory must be locked, with none of them open for writing.
std::size_t ApplyLogKey(SealedDisk& disk, const Path& data_dir, const Progress& progress);

}  // namespace redoubt
