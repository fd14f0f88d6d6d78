#include "shared/monitor/record_file.h"

#include "shared/base/bytes.h"
#include "shared/base/compression.h"
#include "shared/base/units.h"

namespace redoubt {
namespace {

constexpr std::size_t kHeaderBytes = 8, kReadBytesMax = 8 * kMiB;

std::string Framed(std::span<const std::string> records) {
  std::string bytes;
  for (const std::string& record : records) {
    PutFixed(bytes, static_cast<std::uint32_t>(record.size()));
    PutFixed(bytes, static_cast<std::uint32_t>(Checksum(record)));
    bytes += record;
  }
  return bytes;
}

}  // namespace

std::vector<std::string> RecordFile::Read() const {
  if (!fs_.Exists(path_)) return {};
  const auto file = fs_.Open(path_, OpenMode::kRead);
  const std::uint64_t size = file->Size(), wanted = std::min<std::uint64_t>(size, kReadBytesMax);
  const std::string bytes = ReadBytes(*file, size - wanted, wanted);
  std::vector<std::string> records;
  for (std::string_view rest = bytes; rest.size() > kHeaderBytes;) {
    const auto length = Load<std::uint32_t>(rest.data());
    const std::string_view record = rest.substr(kHeaderBytes, length);
    const bool sound = length != 0 && length <= kRecordBytesMax && record.size() == length &&
                       Load<std::uint32_t>(&rest[4]) == static_cast<std::uint32_t>(Checksum(record));
    if (sound) records.emplace_back(record);
    rest.remove_prefix(sound ? kHeaderBytes + length : 1);
  }
  return records;
}

std::uint64_t RecordFile::Append(std::span<const std::string> records, bool durably) const {
  if (!fs_.Exists(path_)) return Replace(records);
  const auto file = fs_.Open(path_, OpenMode::kWrite);
  file->WriteAt(file->Size(), Framed(records));
  if (durably) file->Sync();
  return file->Size();
}

std::uint64_t RecordFile::Replace(std::span<const std::string> records) const {
  const std::string bytes = Framed(records);
  WriteFileAtomically(fs_, path_, bytes);
  return bytes.size();
}

}  // namespace redoubt
