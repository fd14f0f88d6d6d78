#include "replica/standby/standby_file.h"

#include <fcntl.h>

#include "applier/rows/schema/same_schema.h"
#include "shared/base/bytes.h"
#include "shared/base/crash_point.h"
#include "shared/fs/access.h"
#include "shared/sqlite/header.h"
#include "shared/sqlite/wal_publisher.h"

namespace redoubt {
namespace {

std::uint64_t SizeOrZero(const Path& path) {
  return IdentifyFile(path) ? PosixFile(path, O_RDONLY).Size() : 0;
}

Path JournalPath(const Path& database) { return database.native() + "-journal"; }

void PlaceNewFile(Store& store, const Path& path, PendingFile& pending) {
  pending.file().WriteAt(kFenceOffset, std::string(1, kFenced));
  AdoptPermissions(pending, path, store.control().file_mode);
  // SQLite would lay an old -wal over the new file.
  if (!HoldsNothing(path)) store.fs().Remove(path);
  RemoveCompanions(store.fs(), path);
  pending.CommitAs(path);
}

class PagesThrough final : public PageView {
 public:
  using Reader = std::function<void(PageNumber, std::span<char>)>;

  PagesThrough(std::uint32_t page_size, PageNumber page_count, Reader read)
      : page_size_(page_size), page_count_(page_count), read_(std::move(read)) {}

  std::uint32_t page_size() const override { return page_size_; }
  PageNumber page_count() const override { return page_count_; }
  PageImage Read(PageNumber number) override {
    auto image = std::make_shared<std::string>(page_size_, '\0');
    read_(number, *image);
    return image;
  }

 private:
  const std::uint32_t page_size_;
  const PageNumber page_count_;
  const Reader read_;
};

void PublishDifference(WalPublisher& publisher, const Commit& target, File& staged,
                       const Progress& progress) {
  const std::size_t page_size = target.page_size;
  std::string shown(page_size, '\0');
  PagesThrough old_pages(page_size, publisher.page_count(), std::bind_front(&WalPublisher::Read, &publisher));
  PagesThrough new_pages(page_size, target.page_count, [&](PageNumber page, std::span<char> out) {
    staged.ReadAt((page - std::uint64_t{1}) * page_size, out);
  });
  // States of different histories may have the same cookie.
  if (!HaveSameSchema(old_pages, new_pages)) publisher.OutdateSchema();
  for (std::uint64_t offset = 0; offset < target.database_bytes(); offset += kRunBytes) {
    const std::string wanted = ReadBytes(staged, offset, kRunBytes);
    std::vector<PageWrite> writes;
    for (std::size_t at = 0; at < wanted.size(); at += page_size) {
      const PageWrite write{static_cast<PageNumber>((offset + at) / page_size + 1),
                            std::string_view(wanted).substr(at, page_size)};
      if (write.page == LockBytePage(page_size)) continue;
      publisher.Read(write.page, shown);
      if (write.page > publisher.page_count() || shown != write.image) writes.push_back(write);
    }
    publisher.Stage(writes);
    progress("updating the database", offset, target.database_bytes());
  }
  publisher.Publish({}, target.page_count);
  publisher.Sync();
}

}  // namespace

bool HoldsNothing(const Path& path) {
  if (SizeOrZero(WalPath(path)) != 0) return false;
  const std::uint64_t size = SizeOrZero(path);
  if (size == 0) return true;
  constexpr std::size_t kSchemaCellsOffset = 103;
  PosixFile file(path, O_RDONLY);
  const std::string header = ReadBytes(file, 0, kPageSizeMin);
  return size <= kPageSizeMax && header.size() == kPageSizeMin && header.starts_with("SQLite format 3") &&
         LoadBig32(&header[kPageCountOffset]) == 1 && LoadBig16(&header[kSchemaCellsOffset]) == 0;
}

void CheckVacant(const Path& path) {
  if (!IdentifyFile(path.parent_path())) {
    throw Error(Fault::kRefused, fmt::format("the folder {} does not exist", path.parent_path().native()),
                "create it, or check the path");
  }
  if (HoldsNothing(path)) return;
  throw Error(Fault::kRefused,
              fmt::format("{} already holds data, which a standby would overwrite",
                          (SizeOrZero(path) != 0 ? path : WalPath(path)).native()),
              "give the standby a path of its own, or move that file away");
}

Error NotAStandbyFile(const Path& path, const Store& store) {
  return {Fault::kRefused,
          fmt::format("{} is no longer this standby's file: it was released or replaced", path.native()),
          fmt::format("move it away to have it rebuilt, or move {} away to serve it as a new primary",
                      store.folder().path.native())};
}

void Install(Store& store, const Path& path, const Commit& target, PendingFile& staged,
             const Progress& progress) {
  std::optional<DatabaseFile> database;
  std::optional<WalPublisher> publisher;
  if (SizeOrZero(path) != 0 && !HoldsNothing(path)) {
    try {
      database.emplace(path);
      publisher.emplace(*database, 10s);
      if (!publisher->fenced()) throw NotAStandbyFile(path, store);
    } catch (const Error& error) {
      if (error.fault() != Fault::kDamaged) throw;
      KeepDatabaseAside(store.fs(), path, NewDatedFolder(store.fs(), store.folder().history()));
    }
  }
  if (publisher && publisher->page_size() == target.page_size) {
    PublishDifference(*publisher, target, staged.file(), progress);
  } else {
    publisher.reset();
    database.reset();
    PlaceNewFile(store, path, staged);
  }
  CrashPoint("install-placed");
  store.FinishInstall(target.lsa, IdentifyFile(path).value_or(FileIdentity()));
}

void RemoveCompanions(FileSystem& fs, const Path& path) {
  for (const Path& companion : {WalPath(path), ShmPath(path), JournalPath(path)}) fs.Remove(companion);
  fs.SyncFolder(path.parent_path());
}

void KeepDatabaseAside(FileSystem& fs, const Path& path, const Path& folder) {
  for (const Path& original : {path, WalPath(path), JournalPath(path)}) {
    if (SizeOrZero(original) == 0) continue;
    fs.MakeFolder(folder);
    PosixFile file(original, O_RDONLY);
    PendingFile copy(fs, folder / original.filename());
    CopyContents(file, copy);
    copy.Commit();
  }
}

}  // namespace redoubt
