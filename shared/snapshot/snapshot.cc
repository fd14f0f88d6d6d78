#include "shared/snapshot/snapshot.h"

#include "shared/base/compression.h"

namespace redoubt {
namespace {

constexpr std::string_view kSnapshotSuffix = ".snapshot";

// In short runs, since a history view unpacks a whole one for each page that it wants.
void AppendRuns(PendingFile& file, const PageRun& run, std::span<const std::uint64_t> checksums) {
  const std::size_t page_size = run.commit.page_size, pages_max = kPageSizeMax / page_size;
  std::string stored, bytes;
  std::size_t done = 0;
  do {
    const std::size_t count = std::min(pages_max, checksums.size() - done);
    stored.clear();
    Compress(std::string_view(run.images).substr(done * page_size, count * page_size), stored);
    PutRun(bytes, run.first + done, run.commit.lsa, checksums.subspan(done, count), stored);
    done += count;
  } while (done < checksums.size());
  file.Append(bytes);
}

}  // namespace

Path SnapshotFolder::PathFor(Lsa end) const {
  return path / fmt::format("{:016x}{}", end.byte, kSnapshotSuffix);
}

std::vector<Path> SnapshotFolder::Files() const {
  std::vector<Path> files;
  for (const std::string& name : fs->List(path)) {
    if (name.ends_with(kSnapshotSuffix)) files.push_back(path / name);
  }
  return files;
}

std::vector<Snapshot> SnapshotFolder::List() const {
  std::vector<Snapshot> snapshots;
  for (const Path& file : Files()) {
    try {
      snapshots.push_back(SnapshotReader(*fs, file).snapshot());
    } catch (const Error& error) {
      // Verification reports a damaged one, and retention may just have removed one.
      if (error.fault() != Fault::kDamaged && fs->Exists(file)) throw;
    }
  }
  return snapshots;
}

Snapshot TakeSnapshot(LiveDatabase& database, const SnapshotFolder& folder, const Log& log,
                      const Progress& progress) {
  folder.fs->MakeFolder(folder.path);
  PendingFile file(*folder.fs, folder.path / "new");
  file.Append(std::string(kSnapshotHeaderBytes, '\0'));
  const ScanResult scan = ScanDatabase(database, log.folder(), "taking a snapshot", progress,
                                       [&](const PageRun& run, std::span<const std::uint64_t> checksums) {
                                         AppendRuns(file, run, checksums);
                                       });
  if (!scan.matches_log())
    throw Error(Fault::kDamaged, "the database is not what its log says, so no snapshot was taken");
  Snapshot snapshot{folder.PathFor(scan.end.lsa), log.flushed().lineage->database_id, file.file().Size(),
                    scan.map.start(), scan.end};
  file.file().WriteAt(0, EncodeSnapshotHeader(snapshot));
  file.CommitAs(snapshot.path);
  return snapshot;
}

SnapshotReader::SnapshotReader(FileSystem& fs, const Path& path)
    : file_(fs.Open(path, OpenMode::kRead)), snapshot_{.path = path} {
  const auto snapshot = DecodeSnapshotHeader(ReadBytes(*file_, 0, kSnapshotHeaderBytes), path);
  if (!snapshot || file_->Size() != snapshot->file_bytes) throw Damaged();
  snapshot_ = *snapshot;
  run_.as_of = snapshot_.start;
  next_run_ = kSnapshotHeaderBytes;
}

Error SnapshotReader::Damaged() const {
  return {Fault::kDamaged,
          fmt::format("the snapshot {} is damaged near byte {}", snapshot_.path.native(), next_run_)};
}

bool SnapshotReader::NextRun() {
  const std::size_t pages_max = kRunBytes / snapshot_.end.page_size;
  if (!run_.Advance(ReadBytes(*file_, next_run_, RunHeader::BytesFor(pages_max)))) throw Damaged();
  map_.Add(run_.first, run_.as_of);
  next_run_ += run_.bytes() + run_.stored_bytes;
  if (!run_.checksums.empty()) return true;
  if (next_run_ != snapshot_.file_bytes || run_.as_of != snapshot_.end.lsa) throw Damaged();
  CheckRun();
  return false;
}

std::string_view SnapshotReader::CheckRun() {
  stored_.resize(run_.stored_bytes);
  if (file_->ReadAt(next_run_ - stored_.size(), stored_) != stored_.size() ||
      Checksum(stored_) != run_.stored_checksum) {
    throw Damaged();
  }
  return stored_;
}

void SnapshotReader::GoToRun(std::uint64_t offset, PageNumber first) {
  next_run_ = offset;
  run_ = {.first = first};
  map_ = {};
  if (!NextRun()) throw Damaged();
}

std::string_view SnapshotReader::Images() {
  UnpackInto(images_);
  return images_;
}

void SnapshotReader::UnpackInto(std::string& images) {
  CheckRun();
  images.resize(run_.checksums.size() * snapshot_.end.page_size);
  Decompress(stored_, images);
}

void CheckSnapshot(FileSystem& fs, const Path& path, const Progress& progress) {
  for (SnapshotReader reader(fs, path); reader.NextRun();) {
    reader.CheckRun();
    progress("checking a snapshot", reader.bytes_read(), reader.snapshot().file_bytes);
  }
}

PageChecksums ExpectedChecksums(const Snapshot& snapshot, const LogFolder& log, const Commit& target,
                                const Progress& progress) {
  PageChecksums checksums = {0};
  SnapshotReader reader(*log.fs, snapshot.path);
  while (reader.NextRun())
    checksums.insert(checksums.end(), reader.checksums().begin(), reader.checksums().end());
  AdvanceChecksums(log, reader.map(), target.lsa, checksums, progress);
  if (DatabaseChecksum(checksums) != target.checksum) {
    throw Error(Fault::kDamaged, fmt::format("the snapshot {} and the log do not lead to the commit at {}",
                                             snapshot.path.native(), ToString(target.position())));
  }
  return checksums;
}

}  // namespace redoubt
