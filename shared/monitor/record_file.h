// A file of small records that is appended to, and now and then written anew with fewer.
//
//   Each record: u32 length, u32 low half of the XXH3 of its bytes, the bytes.
//
// Nothing depends on these files, so a reader steps over whatever is torn or damaged.
#pragma once

#include "shared/fs/file_system.h"

namespace redoubt {

class RecordFile {
 public:
  static constexpr std::size_t kRecordBytesMax = 1 << 16;

  RecordFile(FileSystem& fs, Path path) : fs_(fs), path_(std::move(path)) {}

  std::vector<std::string> Read() const;
  // Returns the file's size.
  std::uint64_t Append(std::span<const std::string> records, bool durably) const;
  std::uint64_t Replace(std::span<const std::string> records) const;

 private:
  FileSystem& fs_;
  const Path path_;
};

}  // namespace redoubt
