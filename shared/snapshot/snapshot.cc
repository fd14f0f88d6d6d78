#include "shared/snapshot/snapshot.h"

#include "shared/base/compression.h"

namespace redoubt {
namespace {

constexpr std::string_view kSnapshotMagic = "redoubtS", kSnapshotSuffix = ".snapshot";
constexpr std::uint32_t kSnapshotVersion = 1;
constexpr std::size_t kSnapshotHeaderBytes = 128, kRunHeaderBytes = 28, kSumBytes = 8;

void AppendOwnChecksum(std::string& bytes) { PutFixed(bytes, Checksum(bytes)); }

bool EndsInOwnChecksum(std::string_view bytes) {
  const std::size_t body = bytes.size() - kSumBytes;
  return Checksum(bytes.substr(0, body)) == Load<std::uint64_t>(&bytes[body]);
}

std::string EncodeSnapshotHeader(const Snapshot& snapshot) {
  std::string header(kSnapshotMagic);
  PutFixed(header, kSnapshotVersion);
  PutFixed(header, snapshot.database_id);
  PutFixed(header, snapshot.file_bytes);
  PutFixed(header, snapshot.start.byte);
  PutFixed(header, snapshot.end.lsa.byte);
  PutCommit(header, snapshot.end);
  header.resize(kSnapshotHeaderBytes - kSumBytes);
  AppendOwnChecksum(header);
  return header;
}

std::string EncodeRunHeader(PageNumber first, Lsa as_of, std::span<const std::uint64_t> checksums,
                            std::string_view stored) {
  std::string header;
  PutFixed(header, first);
  PutFixed<std::uint32_t>(header, checksums.size());
  PutFixed(header, as_of.byte);
  PutFixed<std::uint32_t>(header, stored.size());
  PutFixed(header, Checksum(stored));
  for (const std::uint64_t checksum : checksums) PutFixed(header, checksum);
  AppendOwnChecksum(header);
  return header;
}

// In short runs, since a history view unpacks a whole one for each page that it wants.
void AppendRuns(PendingFile& file, const PageRun& run, std::span<const std::uint64_t> checksums) {
  const std::size_t page_size = run.commit.page_size, pages_max = kPageSizeMax / page_size;
  std::string stored, bytes;
  std::size_t done = 0;
  do {
    const std::size_t count = std::min(pages_max, checksums.size() - done);
    stored.clear();
    Compress(std::string_view(run.images).substr(done * page_size, count * page_size), stored);
    bytes += EncodeRunHeader(run.first + done, run.commit.lsa, checksums.subspan(done, count), stored);
    bytes += stored;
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
  const std::string header = ReadBytes(*file_, 0, kSnapshotHeaderBytes);
  if (header.size() < kSnapshotHeaderBytes || !header.starts_with(kSnapshotMagic) ||
      !EndsInOwnChecksum(header)) {
    throw Damaged();
  }
  ByteReader reader(std::string_view(header).substr(kSnapshotMagic.size()));
  if (const auto version = reader.Fixed<std::uint32_t>(); version != kSnapshotVersion) {
    throw Error(Fault::kRefused,
                fmt::format("the snapshot {} has the unknown format {}", path.native(), version),
                "upgrade redoubt");
  }
  snapshot_.database_id = reader.Fixed<std::uint64_t>();
  snapshot_.file_bytes = reader.Fixed<std::uint64_t>();
  snapshot_.start = as_of_ = {reader.Fixed<std::uint64_t>()};
  const Lsa end{reader.Fixed<std::uint64_t>()};
  snapshot_.end = TakeCommit(reader, end);
  if (file_->Size() != snapshot_.file_bytes) throw Damaged();
  next_run_ = kSnapshotHeaderBytes;
}

Error SnapshotReader::Damaged() const {
  return {Fault::kDamaged,
          fmt::format("the snapshot {} is damaged near byte {}", snapshot_.path.native(), next_run_)};
}

bool SnapshotReader::NextRun() {
  const std::size_t pages_max = kRunBytes / snapshot_.end.page_size;
  const std::string bytes = ReadBytes(*file_, next_run_, kRunHeaderBytes + (pages_max + 1) * kSumBytes);
  if (bytes.size() < kRunHeaderBytes) throw Damaged();
  ByteReader reader(bytes);
  const auto first = reader.Fixed<PageNumber>();
  const auto count = reader.Fixed<std::uint32_t>();
  const Lsa as_of{reader.Fixed<std::uint64_t>()};
  stored_bytes_ = reader.Fixed<std::uint32_t>();
  stored_checksum_ = reader.Fixed<std::uint64_t>();
  const std::size_t header_bytes = kRunHeaderBytes + (std::size_t{count} + 1) * kSumBytes;
  if (header_bytes > bytes.size() || !EndsInOwnChecksum(std::string_view(bytes).substr(0, header_bytes)) ||
      first != first_page_ + checksums_.size() || as_of < as_of_ || stored_bytes_ > 2 * kRunBytes) {
    throw Damaged();
  }
  first_page_ = first;
  as_of_ = as_of;
  map_.Add(first, as_of);
  checksums_.resize(count);
  for (std::uint64_t& checksum : checksums_) checksum = reader.Fixed<std::uint64_t>();
  next_run_ += header_bytes + stored_bytes_;
  if (count != 0) return true;
  if (next_run_ != snapshot_.file_bytes || as_of != snapshot_.end.lsa) throw Damaged();
  CheckRun();
  return false;
}

void SnapshotReader::CheckRun() {
  stored_.resize(stored_bytes_);
  if (file_->ReadAt(next_run_ - stored_bytes_, stored_) != stored_bytes_ ||
      Checksum(stored_) != stored_checksum_) {
    throw Damaged();
  }
}

void SnapshotReader::GoToRun(std::uint64_t offset, PageNumber first) {
  next_run_ = offset;
  first_page_ = first;
  as_of_ = {};
  map_ = {};
  checksums_.clear();
  if (!NextRun()) throw Damaged();
}

std::string_view SnapshotReader::Images() {
  UnpackInto(images_);
  return images_;
}

void SnapshotReader::UnpackInto(std::string& images) {
  CheckRun();
  images.resize(checksums_.size() * snapshot_.end.page_size);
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
