#include "replica/standby/seed.h"

#include <fcntl.h>

#include "applier/redo/rebuild.h"
#include "redoubt/v1/replication.pb.h"
#include "replica/standby/staged_database.h"
#include "shared/base/crash_point.h"
#include "shared/log/log.h"
#include "shared/shipping/log_repair.h"
#include "shared/snapshot/transfer.h"

namespace redoubt {
namespace {

constexpr std::size_t kChecksumsInAMessage = 16 * kKiB;

// Filling the disk, at every try, would harm all else that uses it.
void RequireRoom(const Workspace& work, File& staged, std::uint64_t bytes) {
  const Path folder = work.options.path.parent_path();
  std::error_code unknown;
  const std::filesystem::space_info space = std::filesystem::space(folder, unknown);
  const std::uint64_t needed = bytes + DiskSpace{space.capacity, space.available}.reserve();
  if (unknown || space.capacity == 0 || space.available + staged.Size() >= needed) return;
  throw Error(Fault::kFailed,
              fmt::format("a seed needs {} of free space under {}, and there is {}", FormatSize(needed),
                          folder.native(), FormatSize(space.available + staged.Size())),
              "free some, or enlarge the disk, and allow as much again for snapshots");
}

// Whatever is there will do, even if it is damaged or changing, since each page is told by its checksum.
PageChecksums CopyOwnPages(const Workspace& work, File& staged) {
  if (!IdentifyFile(work.options.path)) return {0};
  PosixFile own(work.options.path, O_RDONLY);
  RequireRoom(work, staged, own.Size());
  return ReadPlainFile(own, work.progress(), std::bind_front(&File::WriteAt, &staged));
}

CallTo<method::kSeed> AskForSnapshot(const SeedSource& source, PageNumber known_pages) {
  v1::SeedRequest request;
  request.set_database(source.self.database);
  request.set_node(source.self.name);
  request.set_database_id(source.upstream.lineage().database_id);
  request.set_known_pages(known_pages);
  return source.channel.Start(method::kSeed, request);
}

void TellKnownPages(const CallTo<method::kSeed>& call, const PageChecksums& known) {
  for (std::size_t page = 1; page < known.size(); page += kChecksumsInAMessage) {
    v1::SeedRequest more;
    more.mutable_known()->Add(&known[page],
                              known.data() + std::min(page + kChecksumsInAMessage, known.size()));
    call->Write(more);
  }
}

// Returns the header. The source's history of tables goes into `folder`.
v1::SeedChunk::Header Receive(const CallTo<method::kSeed>& call, SnapshotUnpacker& pages,
                              const DataFolder& folder, const Progress& progress) {
  std::optional<PendingFile> tables;
  v1::SeedChunk::Header header;
  for (v1::SeedChunk chunk; call->Read(chunk, 10 * kSilenceMax);) {
    if (chunk.has_header()) header = chunk.header();
    pages.Take(chunk.data());
    if (!chunk.tables().empty())
      (tables ? *tables : tables.emplace(*folder.fs, folder.tables_file())).Append(chunk.tables());
    progress("seeding", pages.bytes_done(), pages.snapshot().end.database_bytes());
  }
  if (tables) tables->Commit();
  return header;
}

}  // namespace

Seed::Seed(const Workspace& work, const SeedSource& source, Reach reach)
    : store_(work.store), scratch_(work.store, "seed") {
  const Peer& upstream = source.upstream;
  store_.fs().MakeFolder(scratch_->path);
  PendingFile staged = StagedDatabase::Create(store_.fs(), work.options.path);
  SnapshotUnpacker pages(staged.file(), CopyOwnPages(work, staged.file()));
  const auto call = AskForSnapshot(source, pages.checksums().size() - 1);
  const Subscription interrupt = work.cancellation->OnCancel([call] { call->Cancel(); });
  TellKnownPages(call, pages.checksums());
  const v1::SeedChunk::Header header =
      Receive(call, pages, *scratch_,
              [&, progress = work.progress(), checked = false](std::string_view what, std::uint64_t done,
                                                               std::uint64_t total) mutable {
                if (total != 0 && !std::exchange(checked, true)) RequireRoom(work, staged.file(), total);
                progress(what, done, total);
              });

  const Snapshot& snapshot = pages.snapshot();
  const Lsa log_start{header.log_start()};
  if (!pages.finished() || snapshot.database_id != upstream.lineage().database_id || log_start == Lsa() ||
      log_start.offset() != 0 || log_start > snapshot.start)
    throw Error(Fault::kUnreachable, fmt::format("{} sent a malformed snapshot", upstream.name));
  CrashPoint("seed-snapshot-fetched");

  const Lsa end =
      reach == Reach::kSnapshot ? snapshot.end.lsa : std::max(snapshot.end.lsa, upstream.log.end.lsa);
  const LogState state = FetchLog(source.channel, source.self.database, snapshot.database_id, log_start, end,
                                  scratch_->log(), *work.cancellation);
  if (state.end.lsa != end)
    throw Error(Fault::kUnreachable, fmt::format("the log of {} has changed meanwhile", upstream.name));
  const Commit& target = reach == Reach::kLastCommit ? state.commit : snapshot.end;
  RollForward(snapshot, pages.map(), pages.checksums(), scratch_->log(), target, staged.file(),
              {work.options.redo_workers, work.progress()});
  staged.Keep();
  checksums_ = std::move(pages.checksums());
  note_ = {upstream.log, {log_start, header.log_start_chain()}, target.lsa, header.file_mode()};
}

Seed::Seed(const Workspace& work, const DataFolder& archive, const LogState& state, std::uint64_t file_mode)
    : store_(work.store), scratch_(work.store, "seed") {
  PendingFile staged = StagedDatabase::Create(store_.fs(), work.options.path);
  RequireRoom(work, staged.file(), state.commit.database_bytes());

  const auto copy = [&](const Path& from, const Path& to) {
    store_.fs().MakeFolder(to.parent_path());
    const auto source = archive.fs->Open(from, OpenMode::kRead);
    PendingFile file(store_.fs(), to);
    for (std::uint64_t offset = 0; offset < source->Size(); offset += kMiB) {
      file.Append(ReadBytes(*source, offset, kMiB));
      work.progress()("downloading from the archive", offset, source->Size());
    }
    file.Commit();
  };
  // The history of tables may go on from an earlier snapshot, so it needs all of this log.
  const LogFolder log = archive.log();
  for (const Lsa segment : log.Segments())
    copy(log.SegmentPath(segment), scratch_->log().SegmentPath(segment));
  CutLog(scratch_->log(), state.end.lsa);
  copy(archive.tables_file(), scratch_->tables_file());
  archive.WithSnapshotFor(state.commit, [&](const Snapshot& snapshot) {
    store_.fs().Remove(scratch_->snapshots().path);
    copy(snapshot.path, scratch_->snapshots().PathFor(snapshot.end.lsa));
    Rebuild(*scratch_, state.commit, staged.file(), {work.options.redo_workers, work.progress()});
  });
  staged.Keep();
  note_ = {state, LogReader(scratch_->log(), log.Segments().front()).position(), state.commit.lsa, file_mode,
           true};
}

// After a crash between the two steps, the log is fetched again.
PageChecksums Seed::MoveIn() {
  const DataFolder& folder = store_.folder();
  if (folder.fs->Exists(scratch_->tables_file()))
    folder.fs->Rename(scratch_->tables_file(), folder.tables_file());
  folder.fs->SyncFolder(folder.path);
  store_.NoteSeed(note_);
  CrashPoint("reseed-noted");
  if (folder.fs->Exists(scratch_->snapshots().path))
    folder.fs->Rename(scratch_->snapshots().path, folder.snapshots().path);
  folder.fs->Rename(scratch_->log().path, folder.log().path);
  folder.fs->SyncFolder(folder.path);
  return std::move(checksums_);
}

}  // namespace redoubt
