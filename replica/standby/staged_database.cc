#include "replica/standby/staged_database.h"

#include "applier/redo/rebuild.h"
#include "shared/base/outcome.h"
#include "shared/log/transaction_reader.h"
#include "shared/sqlite/fence.h"
#include "shared/sqlite/header.h"

namespace redoubt {

PageChecksums ReadPlainFile(File& file, const Progress& progress,
                            const std::function<void(std::uint64_t, std::string_view)>& visit) {
  const std::string header = ReadBytes(file, 0, kDatabaseHeaderBytes);
  const std::size_t page_size = header.size() == kDatabaseHeaderBytes ? PageSizeIn(header) : 0;
  const std::uint64_t size = page_size == 0 ? 0 : file.Size() / page_size * page_size;
  PageChecksums checksums = {0};
  for (std::uint64_t offset = 0; offset < size; offset += kRunBytes) {
    std::string images = ReadBytes(file, offset, kRunBytes);
    images.resize(std::min<std::uint64_t>(kRunBytes, size - offset));
    HideFence(checksums.size(), images);
    for (std::size_t at = 0; at < images.size(); at += page_size)
      checksums.push_back(PageChecksum(checksums.size(), std::string_view(images).substr(at, page_size)));
    if (visit) visit(offset, images);
    progress("reading the copy that is here", offset, size);
  }
  return checksums;
}

void StagedDatabase::Discard(FileSystem& fs, const Path& database) {
  fs.Remove(PathBeside(database).native() + std::string(PendingFile::kSuffix));
}

StagedDatabase::StagedDatabase(const Workspace& work, PageChecksums checksums)
    : work_(work), checksums_(std::move(checksums)) {
  const Path path = PathBeside(work.options.path);
  const Lsa staged = work.store.control().applied;
  if (!work.store.fs().Exists(path.native() + std::string(PendingFile::kSuffix)) ||
      staged > work.store.RequireLog()->flushed().end.lsa)
    return;
  std::optional<Commit> commit;
  if (LossIn([&] { commit = CommitAt(work.store.folder().log(), staged); }) || !commit) return;
  file_.emplace(work.store.fs(), path, OpenMode::kWrite).Keep();
  if (!AreChecksumsOf(*commit, checksums_)) checksums_ = ReadPlainFile(file_->file(), work.progress());
  if (AreChecksumsOf(*commit, checksums_)) shown_ = commit;
}

PageChecksums StagedDatabase::BringTo(const Commit& target) {
  const RebuildOptions options{work_.options.redo_workers, work_.progress()};
  if (!shown_ || shown_->lsa < work_.store.RequireLog()->flushed().base) {
    file_.emplace(work_.store.fs(), PathBeside(work_.options.path));
    Rebuild(work_.store.folder(), target, file_->file(), options);
    return {};
  }
  ScanMap map;
  map.Add(1, shown_->lsa);
  RollForward({.path = file_->partial_path(), .start = shown_->lsa, .end = *shown_}, map, checksums_,
              work_.store.folder().log(), target, file_->file(), options);
  shown_ = target;
  return std::move(checksums_);
}

}  // namespace redoubt
