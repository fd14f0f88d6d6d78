#include "shared/fs/checked_file.h"

#include "shared/base/bytes.h"
#include "shared/base/compression.h"

namespace redoubt {

std::optional<std::string> ReadCheckedFile(FileSystem& fs, const Path& path) {
  if (!fs.Exists(path)) return std::nullopt;
  const auto file = fs.Open(path, OpenMode::kRead);
  const std::string bytes = ReadBytes(*file, 0, file->Size());
  if (bytes.size() < sizeof(std::uint64_t)) return std::nullopt;
  std::string rest = bytes.substr(sizeof(std::uint64_t));
  if (Load<std::uint64_t>(bytes.data()) != Checksum(rest)) return std::nullopt;
  return rest;
}

void WriteCheckedFile(FileSystem& fs, const Path& path, std::string_view bytes) {
  std::string checked;
  PutFixed(checked, Checksum(bytes));
  WriteFileAtomically(fs, path, checked.append(bytes));
}

}  // namespace redoubt
