// The file `checksums` holds u64 words: the boot, the database's inode, birth, size and times, each page's
// checksum, and last an XXH3 of those checksums.
#include "shared/store/resting_checksums.h"

#include <thread>

#include "shared/base/compression.h"
#include "shared/base/logging.h"
#include "shared/sqlite/overwrite_watch.h"
#include "shared/store/file_trust.h"

namespace redoubt {
namespace {

constexpr std::uint64_t kScannedAtOnceBytes = 16 * kMiB;

Path RestingPath(const DataFolder& folder) { return folder.path / "checksums"; }

std::string DescribeAtRest(const PosixFile& file) {
  const FileStamp stamp = file.Stamp();
  std::string bytes;
  for (const std::uint64_t word : {ThisBoot(), stamp.identity.inode, stamp.identity.birth_nanoseconds,
                                   stamp.size, stamp.modified_nanoseconds, file.ChangedNanoseconds()})
    PutFixed(bytes, word);
  return bytes;
}

std::string_view BytesOf(const PageChecksums& checksums) {
  return {reinterpret_cast<const char*>(checksums.data()), checksums.size() * sizeof(std::uint64_t)};
}

}  // namespace

void SaveRestingChecksums(const DataFolder& folder, const PosixFile& file, const PageChecksums& checksums) {
  // A time is evidence only once a further write would change it, and some file systems count whole seconds.
  if (file.Stamp().size < kScannedAtOnceBytes || file.ChangedNanoseconds() % 1'000'000'000 == 0) return;
  const std::string description = DescribeAtRest(file);
  std::this_thread::sleep_for(OverwriteWatch::kSettling);
  try {
    std::string sum;
    PutFixed(sum, Checksum(BytesOf(checksums)));
    PendingFile pending(*folder.fs, RestingPath(folder));
    for (const std::string_view part : {{description}, BytesOf(checksums), {sum}}) pending.Append(part);
    pending.Commit();
  } catch (const Error& error) {
    Say(Level::kWarning, file.path().stem().native(),
        fmt::format("the next start will have to read the whole database: {}", error.what()));
  }
}

PageChecksums TakeRestingChecksums(const DataFolder& folder, const PosixFile& file) {
  if (!folder.fs->Exists(RestingPath(folder))) return {};
  const auto stored = folder.fs->Open(RestingPath(folder), OpenMode::kRead);
  folder.fs->Remove(RestingPath(folder));
  const std::string description = DescribeAtRest(file);
  if (stored->Size() < description.size() + 8 || ReadBytes(*stored, 0, description.size()) != description)
    return {};
  PageChecksums checksums((stored->Size() - description.size()) / sizeof(std::uint64_t));
  stored->ReadAt(description.size(), {reinterpret_cast<char*>(checksums.data()), BytesOf(checksums).size()});
  const std::uint64_t sum = checksums.back();
  checksums.pop_back();
  return sum == Checksum(BytesOf(checksums)) ? std::move(checksums) : PageChecksums();
}

}  // namespace redoubt
