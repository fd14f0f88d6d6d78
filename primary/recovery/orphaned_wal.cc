#include "primary/recovery/orphaned_wal.h"

#include <fmt/format.h>

#include "primary/recovery/still_database.h"
#include "primary/recovery/structure_check.h"
#include "shared/sqlite/wal_emptying.h"
#include "shared/store/file_trust.h"

namespace redoubt {

namespace {

// What SQLite would see with no -wal.
class FileAlone : public PageView {
 public:
  explicit FileAlone(PosixFile& file)
      : file_(file), page_size_(PageSizeIn(ReadBytes(file, 0, kDatabaseHeaderBytes))) {}

  std::uint32_t page_size() const override { return page_size_; }
  PageNumber page_count() const override { return page_size_ == 0 ? 0 : file_.Size() / page_size_; }

  PageImage Read(PageNumber page) override {
    auto image = std::make_shared<std::string>(page_size_, '\0');
    file_.ReadAt((page - std::uint64_t{1}) * page_size_, *image);
    return image;
  }

 private:
  PosixFile& file_;
  const std::uint32_t page_size_;
};

}  // namespace

WalOwner OwnerOfWal(DatabaseFile& database, const DataFolder& folder, const Control& control,
                    const Commit& last, const Progress& progress) {
  const WalIndexHeader header = database.ReadHeader();
  const std::optional<Witness> witness = FileTrust(folder).ReadWitness(control.owned_epoch);
  const FileStamp stamp = database.file().Stamp();
  if (header.last_frame == 0 || (witness && witness->database == stamp) || !database.IsUnattended())
    return WalOwner::kThisFile;
  if (header.salts != last.wal_salts || header.last_frame != last.wal_frame) {
    const bool changed = stamp.identity != control.file || (witness && witness->database);
    return changed ? WalOwner::kUnclear : WalOwner::kThisFile;
  }
  const bool same_wal = witness && witness->wal == database.wal().Identity();
  if (same_wal && database.identity() != control.file) return WalOwner::kFormerFile;

  WalTail head(database);
  const PageChecksums present = ChecksumsAt(head, database.page_size(), progress);
  if (DatabaseChecksum(present) == last.checksum) {
    // Nothing is in doubt if both were copied together, or a checkpoint has written the frames.
    FileAlone alone(database.file());
    FrameMap frames;
    database.index().MapFrames(header.last_frame, frames);
    for (PageNumber page = 1; same_wal && page <= last.page_count; ++page) {
      if (frames.Get(page) != 0 && PageChecksum(page, *alone.Read(page)) != present[page])
        return WalOwner::kUnclear;
    }
    return WalOwner::kThisFile;
  }
  const PageChecksums logged = folder.ChecksumsAt(last, progress);
  return !logged.empty() && LooksLikeAnotherFile(DifferingPages(logged, present)) ? WalOwner::kFormerFile
                                                                                  : WalOwner::kThisFile;
}

std::optional<std::string> SetWalAside(DatabaseFile& database, const DataFolder& folder) {
  const WalIndexHeader header = database.ReadHeader();
  if (header.last_frame == 0 || !database.IsUnattended() || !database.HasItsOwnWal()) return std::nullopt;
  FileAlone alone(database.file());
  if (alone.page_count() == 0 || !FindStructuralFaults(alone, IgnoreProgress).empty()) return std::nullopt;
  const Path kept = NewDatedFolder(*folder.fs, folder.diverged());
  folder.fs->MakeFolder(kept);
  PendingFile copy(*folder.fs, kept / database.wal().path().filename());
  CopyContents(database.wal(), copy);
  copy.Commit();
  if (!EmptyWalWhole(database, header)) return std::nullopt;
  return fmt::format("{} was written for the file that {} has replaced, so it is moved to {}",
                     database.wal().path().native(), database.path().native(), kept.native());
}

}  // namespace redoubt
