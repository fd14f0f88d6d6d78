#include "shared/archive/archive.h"

#include <absl/strings/numbers.h>

#include "shared/base/outcome.h"
#include "shared/bucket/http_client.h"

namespace redoubt {
namespace {

constexpr std::size_t kIdDigits = 16;

// Short enough for a file's name.
std::string FolderStem(std::string name) {
  constexpr std::size_t kStemBytesMax = 200;
  while (EscapeForUrl(name).size() > kStemBytesMax) name.pop_back();
  return EscapeForUrl(name) + '.';
}

}  // namespace

std::string ArchivePlace::Folder() const {
  return fmt::format("{}{:0{}x}", FolderStem(database), database_id, kIdDigits);
}

bool ArchivePlace::IsCalled(const std::string& name) const {
  return FolderStem(name) == FolderStem(database);
}

std::vector<ArchivePlace> ListPlaces(Bucket& bucket, const std::string& name) {
  std::vector<ArchivePlace> places;
  for (const std::string& folder : bucket.Folders(name.empty() ? "" : FolderStem(name))) {
    if (folder.size() <= kIdDigits + 1) continue;
    const std::size_t dot = folder.size() - kIdDigits - 1;
    ArchivePlace place{UnescapeFromUrl(folder.substr(0, dot))};
    if (absl::SimpleHexAtoi(folder.substr(dot + 1), &place.database_id) && place.Folder() == folder &&
        (name.empty() || place.IsCalled(name)))
      places.push_back(std::move(place));
  }
  return places;
}

std::optional<ArchivePlace> FindPlace(Bucket& bucket, const ArchivePlace& own) {
  for (const std::string& name : {own.database, std::string()}) {
    for (const ArchivePlace& place : ListPlaces(bucket, name)) {
      if (place.database_id == own.database_id) return place;
    }
  }
  return std::nullopt;
}

Archive::Archive(const ArchiveOptions& options, std::shared_ptr<Bucket> bucket, const ArchivePlace& place)
    : url_(options.bucket.url),
      folder_(place.Folder()),
      database_id_(place.database_id),
      key_file_(options.key),
      bucket_(std::move(bucket)),
      keys_(std::make_shared<const EncryptionKeys>(key_file_)) {}

void Archive::ReloadKeys(const Catalog& catalog) {
  const auto keys = std::make_shared<const EncryptionKeys>(key_file_);
  const std::string name = catalog.logs.empty() ? "" : catalog.logs.rbegin()->first;
  if (std::optional<std::string> stored = name.empty() ? std::nullopt : bucket_->Get(folder_, name))
    std::ignore = LossIn([&] { keys->Unseal(BoundName(name), std::move(*stored), url() + '/' + name); });
  keys_.Exchange(keys);
}

std::string Archive::BoundName(const std::string& name) const {
  return fmt::format("{:0{}x}/{}", database_id_, kIdDigits, name);
}

Catalog Archive::List() const {
  Catalog catalog;
  for (const ListedObject& object : bucket_->List(folder_)) catalog.Add(object);
  return catalog;
}

std::optional<std::string> Archive::Get(const std::string& name) const {
  return bucket_->Get(folder_, name).transform([&](std::string stored) {
    return keys_.Get()->Unseal(BoundName(name), std::move(stored), url() + '/' + name);
  });
}

ListedObject Archive::Put(const std::string& name, std::string_view content) const {
  const std::string stored = keys_.Get()->Seal(BoundName(name), content);
  bucket_->Put(folder_, name, stored);
  return {name, stored.size()};
}

ListedObject Archive::PutLog(const LogObject& object, const Lineage& lineage,
                             std::string_view records) const {
  auto epochs = std::make_shared<Lineage>(Lineage{lineage.database_id, lineage.epochs});
  std::erase_if(epochs->epochs, [&](const Epoch& epoch) { return epoch.number > object.epoch; });
  std::string content;
  PutCounted(content, EncodeLogState({.lineage = std::move(epochs)}));
  return Put(object.Name(), content.append(records));
}

std::optional<Lineage> Archive::LineageOf(const LogObject& object) const {
  return Get(object.Name()).transform([](const std::string& content) {
    return Lineage(*DecodeLogState(ByteReader(content).Counted()).lineage);
  });
}

std::string SnapshotCover::Encode() const {
  std::string content;
  PutVarint(content, file_mode);
  PutCounted(content, tables);
  return content + header;
}

SnapshotCover SnapshotCover::Decode(std::string_view content) {
  ByteReader reader(content);
  return {reader.Varint(), std::string(reader.Counted()), std::string(reader.rest())};
}

}  // namespace redoubt
