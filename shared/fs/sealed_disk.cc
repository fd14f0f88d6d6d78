#include "shared/fs/sealed_disk.h"

#include <algorithm>

#include "shared/base/error.h"

namespace redoubt {

const KeyRing::Key& SealedDisk::RequireKey(std::uint64_t id, const Path& file) const {
  const auto key = std::ranges::find(ring_.keys(), id, &KeyRing::Key::id);
  if (key != ring_.keys().end()) return *key;
  throw Error(Fault::kRefused,
              fmt::format("the log key is {}: {} is encrypted with {}", has_key() ? "wrong" : "missing",
                          file.native(), ring_.DescribeMissing(id)),
              "add that key to the file of --log-key; if it is lost, move away what it has encrypted");
}

bool SealedDisk::IsCurrent(const Path& file) {
  const std::optional<SealHeader> header = ReadSealHeader(*inner_.Open(file, OpenMode::kRead), file);
  return header ? &RequireKey(header->key_id, file) == &ring_.keys().front() : !has_key();
}

std::unique_ptr<File> SealedDisk::Open(const Path& file, OpenMode mode) {
  if (!Covers(file)) return inner_.Open(file, mode);
  if (mode == OpenMode::kCreate) return has_key() ? Create(file) : inner_.Open(file, mode);
  std::unique_ptr<File> stored = inner_.Open(file, mode);
  if (const std::optional<SealHeader> header = ReadSealHeader(*stored, file))
    return Unsealed(std::move(stored), *header, RequireKey(header->key_id, file), failures_);
  if (mode == OpenMode::kRead || !has_key()) return stored;
  throw Error(Fault::kFailed,
              fmt::format("{} has lost its header, or was replaced by a plain file", file.native()),
              "restart the daemon, which encrypts it again");
}

// It gets its name only with its header, or a reader that came between would take it for a plain file.
std::unique_ptr<File> SealedDisk::Create(const Path& file) {
  const bool has_readers = !file.native().ends_with(PendingFile::kSuffix);
  const Path draft = has_readers ? Path(file.native() + std::string(PendingFile::kSuffix)) : file;
  std::unique_ptr<File> stored = inner_.Open(draft, OpenMode::kCreate);
  SealHeader header;
  try {
    header = WriteSealHeader(*stored, ring_.keys().front());
  } catch (const Error&) {
    inner_.Remove(draft);
    throw;
  }
  if (has_readers) inner_.Rename(draft, file);
  return Unsealed(std::move(stored), header, ring_.keys().front(), failures_);
}

bool Encrypts(const FileSystem& fs) {
  const auto* const sealed = dynamic_cast<const SealedDisk*>(&fs);
  return sealed != nullptr && sealed->has_key();
}

}  // namespace redoubt
