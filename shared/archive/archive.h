#pragma once

#include "shared/archive/archive_options.h"
#include "shared/archive/catalog.h"
#include "shared/archive/sealing.h"
#include "shared/base/guarded.h"

namespace redoubt {

// Where a database's objects are: in the folder "NAME.ID" under the URL.
struct ArchivePlace {
  std::string database;  // As the node that began it called it.
  std::uint64_t database_id = 0;

  std::string Folder() const;
  bool IsCalled(const std::string& name) const;
};

// The databases under a URL. With `name`, only those that are called so.
std::vector<ArchivePlace> ListPlaces(Bucket& bucket, const std::string& name = {});

// The place of the database with that id, whatever the node that began it called it.
std::optional<ArchivePlace> FindPlace(Bucket& bucket, const ArchivePlace& own);

// One database's objects. Thread-safe.
class Archive {
 public:
  // Throws Fault::kUsage if the keys cannot be read.
  Archive(const ArchiveOptions& options, std::shared_ptr<Bucket> bucket, const ArchivePlace& place);

  std::string url() const { return url_ + '/' + folder_; }
  std::uint64_t database_id() const { return database_id_; }
  std::uint64_t KeysMark() const { return keys_.Get()->Mark(); }
  // Reads their file again. Throws, and keeps the old ones, if the new ones do not open the latest object.
  void ReloadKeys(const Catalog& catalog);

  Catalog List() const;
  // Nothing if it is missing. Throws as EncryptionKeys::Unseal does.
  std::optional<std::string> Get(const std::string& name) const;
  ListedObject Put(const std::string& name, std::string_view content) const;
  void Remove(std::span<const std::string> names) const { bucket_->Remove(folder_, names); }

  // `lineage` may go on beyond the object.
  ListedObject PutLog(const LogObject& object, const Lineage& lineage, std::string_view records) const;
  // The epochs up to the object's end. Nothing if it is missing.
  std::optional<Lineage> LineageOf(const LogObject& object) const;

 private:
  // What an object is bound to, so that a copy of the archive at another URL is as good.
  std::string BoundName(const std::string& name) const;

  const std::string url_, folder_;
  const std::uint64_t database_id_;
  const Path key_file_;
  const std::shared_ptr<Bucket> bucket_;
  Guarded<std::shared_ptr<const EncryptionKeys>> keys_;
};

// The content of a snapshot's part 0.
struct SnapshotCover {
  std::uint64_t file_mode = 0600;
  std::string tables, header;

  std::string Encode() const;
  static SnapshotCover Decode(std::string_view content);
};

}  // namespace redoubt
