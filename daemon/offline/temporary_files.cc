#include "daemon/offline/temporary_files.h"

namespace redoubt {

Scratch TemporaryFilesFor(const LogSource& source) {
  static auto* const sealed =
      new SealedDisk(RealFileSystem(), KeyRing::Ephemeral(), [](const Path&) { return true; });
  const bool has_key =
      !source.log_key.empty() || (source.archive.in_use() && source.archive.key != ArchiveOptions::kNoKey);
  std::error_code unknown;
  return {has_key ? sealed : &RealFileSystem(), std::filesystem::temp_directory_path(unknown)};
}

}  // namespace redoubt
