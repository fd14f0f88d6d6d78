// `damage` is text. `adopted` and `witness` are u64 words in the order below, and last a u64 XXH3 of them. A
// stamp that is absent is all zeros.
#include "shared/store/file_trust.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "shared/base/boot.h"
#include "shared/base/compression.h"

namespace redoubt {
namespace {

constexpr const char *kDamageName = "damage", *kAdoptedName = "adopted", *kWitnessName = "witness";

std::string EncodeIdentity(const FileIdentity& file) {
  std::string bytes;
  PutFixed(bytes, file.inode);
  PutFixed(bytes, file.birth_nanoseconds);
  return bytes;
}

FileIdentity TakeIdentity(ByteReader& reader) {
  return {reader.Fixed<std::uint64_t>(), reader.Fixed<std::uint64_t>()};
}

std::string EncodeWords(std::initializer_list<std::uint64_t> words, const HeaderCounters& counters) {
  std::string bytes;
  for (const std::uint64_t word : words) PutFixed(bytes, word);
  for (const std::uint64_t word : {counters.changes, counters.schema, counters.pages}) PutFixed(bytes, word);
  return bytes;
}

HeaderCounters TakeCounters(ByteReader& reader) {
  const auto counter = [&] { return static_cast<std::uint32_t>(reader.Fixed<std::uint64_t>()); };
  return {counter(), counter(), counter()};
}

std::string EncodeAdoption(const Adoption& adoption) {
  std::string bytes = EncodeIdentity(adoption.file) + EncodeWords({adoption.checksum}, adoption.counters);
  PutFixed<std::uint64_t>(bytes, adoption.malformed);
  PutFixed(bytes, Checksum(bytes));
  return bytes;
}

std::string EncodeWitness(const Witness& witness) {
  std::string bytes =
      EncodeWords({witness.epoch_id, witness.boot, witness.place, witness.stopped_cleanly}, witness.counters);
  bytes += EncodeIdentity(witness.wal);
  for (const FileStamp& stamp :
       {witness.database.value_or(FileStamp()), witness.empty_wal.value_or(FileStamp())}) {
    bytes += EncodeIdentity(stamp.identity);
    PutFixed(bytes, stamp.size);
    PutFixed(bytes, stamp.modified_nanoseconds);
  }
  PutFixed(bytes, Checksum(bytes));
  return bytes;
}

}  // namespace

std::uint64_t PlaceOf(const Path& database) {
  return Checksum(database.filename().native(),
                  IdentifyFile(database.parent_path()).value_or(FileIdentity()).inode);
}

std::uint64_t ThisBoot() { return Checksum(BootId()); }

std::uint64_t PageCacheMark(const Path& one, const Path& other) {
  constexpr unsigned kUniqueMountId =
      0x4000;  // Linux 6.8 and later never give one twice. Others ignore this.
  std::string bytes = BootId();
  for (const Path& folder : {one, other}) {
    struct statx info{};
    if (::statx(AT_FDCWD, folder.c_str(), 0, STATX_MNT_ID | kUniqueMountId, &info) != 0)
      throw SystemError("examine", folder.native());
    PutFixed<std::uint64_t>(bytes, info.stx_mnt_id);
  }
  return Checksum(bytes) | 1;
}

std::string FileTrust::Read(const char* name) const {
  constexpr std::size_t kBytesMax = 8 * kKiB;
  return fs_.Exists(folder_ / name) ? ReadBytes(*fs_.Open(folder_ / name, OpenMode::kRead), 0, kBytesMax)
                                    : "";
}

std::optional<std::string> FileTrust::damage() const {
  if (!fs_.Exists(folder_ / kDamageName)) return std::nullopt;
  const std::string finding = Read(kDamageName);
  return finding.empty() ? "the database was found damaged" : finding;
}

// The name alone says enough, and it fits on a disk that has no room for the text.
void FileTrust::NoteDamage(const std::string& finding) const {
  Remove(kAdoptedName);
  if (fs_.Exists(folder_ / kDamageName)) return;
  const auto file = fs_.Open(folder_ / kDamageName, OpenMode::kCreate);
  fs_.SyncFolder(folder_);
  file->WriteAt(0, finding);
  file->Sync();
}

std::optional<Adoption> FileTrust::AdoptionOf(const FileIdentity& file) const {
  const std::string bytes = Read(kAdoptedName);
  if (bytes.size() != EncodeAdoption({}).size()) return std::nullopt;
  ByteReader reader(bytes);
  const Adoption adoption{TakeIdentity(reader), reader.Fixed<std::uint64_t>(), TakeCounters(reader),
                          reader.Fixed<std::uint64_t>() != 0};
  return adoption.file == file && EncodeAdoption(adoption) == bytes ? std::optional(adoption) : std::nullopt;
}

void FileTrust::Adopt(const Adoption& adoption) const {
  WriteFileAtomically(fs_, folder_ / kAdoptedName, EncodeAdoption(adoption));
  Remove(kDamageName);
}

void FileTrust::Settle() const {
  Remove(kDamageName);
  Remove(kAdoptedName);
}

void FileTrust::Remove(const char* name) const {
  if (!fs_.Exists(folder_ / name)) return;
  fs_.Remove(folder_ / name);
  fs_.SyncFolder(folder_);
}

std::optional<Witness> FileTrust::ReadWitness(std::uint64_t epoch_id) const {
  const std::string bytes = Read(kWitnessName);
  if (bytes.size() != EncodeWitness({}).size()) return std::nullopt;
  ByteReader reader(bytes);
  const auto word = [&] { return reader.Fixed<std::uint64_t>(); };
  Witness witness{word(), word(), word(), word() != 0, TakeCounters(reader), TakeIdentity(reader)};
  for (std::optional<FileStamp>* place : {&witness.database, &witness.empty_wal}) {
    if (const FileStamp stamp{TakeIdentity(reader), word(), word()}; stamp != FileStamp()) *place = stamp;
  }
  if (witness.epoch_id != epoch_id || EncodeWitness(witness) != bytes) return std::nullopt;
  return witness;
}

// In place, which needs no free space.
void FileTrust::WriteWitness(const Witness& witness, bool durably) const {
  const Path path = folder_ / kWitnessName;
  const bool is_new = !fs_.Exists(path);
  const auto file = fs_.Open(path, is_new ? OpenMode::kCreate : OpenMode::kWrite);
  file->WriteAt(0, EncodeWitness(witness));
  if (durably) file->Sync();
  if (is_new) fs_.SyncFolder(folder_);
}

}  // namespace redoubt
