#include "replica/standby/seed.h"

#include "redoubt/v1/replication.pb.h"
#include "shared/base/crash_point.h"
#include "shared/shipping/log_repair.h"

namespace redoubt {

namespace {

struct FetchedSnapshot {
  Snapshot snapshot;
  Lsa log_start;
  Store::SeedNote note;
};

FetchedSnapshot FetchSnapshot(const DataFolder& into, const SeedSource& source, const Progress& progress) {
  const SnapshotFolder folder = into.snapshots();
  const Peer &self = source.self, &upstream = source.upstream;
  folder.fs->Remove(folder.path);  // What an interrupted seed left.
  folder.fs->MakeFolder(folder.path);

  v1::SeedRequest request;
  request.set_database(self.database);
  request.set_node(self.name);
  request.set_database_id(upstream.lineage().database_id);
  const auto call = source.channel.Start(method::kSeed, request);
  const Subscription interrupt = source.cancellation.OnCancel([call] { call->Cancel(); });
  const auto malformed = [&] {
    return Error(Fault::kUnreachable, fmt::format("{} sent a malformed snapshot", upstream.name));
  };

  PendingFile file(*folder.fs, folder.path / "seed");
  std::optional<PendingFile> tables;
  v1::SeedChunk::Header header;
  std::uint64_t received = 0;
  for (v1::SeedChunk chunk; call->Read(chunk, 10 * kSilenceMax);) {
    if (received == 0) header = chunk.header();
    received += chunk.data().size();
    if (received > header.snapshot_bytes()) throw malformed();
    file.Append(chunk.data());
    if (!chunk.tables().empty())
      (tables ? *tables : tables.emplace(*folder.fs, into.tables_file())).Append(chunk.tables());
    progress("seeding", received, header.snapshot_bytes());
  }
  const Snapshot snapshot = SnapshotReader(*folder.fs, file.partial_path()).snapshot();
  const Lsa log_start{header.log_start()};
  if (snapshot.database_id != request.database_id() || log_start == Lsa() || log_start.offset() != 0 ||
      log_start > snapshot.start) {
    throw malformed();
  }
  if (tables) tables->Commit();
  file.CommitAs(folder.PathFor(snapshot.end.lsa));
  CrashPoint("seed-snapshot-fetched");
  return {snapshot,
          log_start,
          {upstream.log, {log_start, header.log_start_chain()}, snapshot.end.lsa, header.file_mode()}};
}

}  // namespace

void Seed(Store& store, const SeedSource& source, const Progress& progress) {
  store.NoteSeed(FetchSnapshot(store.folder(), source, progress).note);
}

Replacement::Replacement(Store& store, const SeedSource& source, const RebuildOptions& options)
    : store_(store), scratch_(store, "reseed") {
  const FetchedSnapshot fetched = FetchSnapshot(*scratch_, source, options.progress);
  const Lsa end = std::max(fetched.snapshot.end.lsa, source.upstream.log.end.lsa);
  const LogState state = FetchLog(source.channel, source.self.database, fetched.snapshot.database_id,
                                  fetched.log_start, end, scratch_->log(), source.cancellation);
  if (state.end.lsa != end)
    throw Error(Fault::kUnreachable,
                fmt::format("the log of {} has changed meanwhile", source.upstream.name));
  PendingFile proof(store.fs(), scratch_->path / "database");
  Rebuild(*scratch_, state.commit, proof.file(), options);
  note_ = fetched.note;
}

// In this order, a crash leaves what an ordinary seed would have.
void Replacement::MoveIn() {
  const DataFolder& folder = store_.folder();
  if (folder.fs->Exists(scratch_->tables_file()))
    folder.fs->Rename(scratch_->tables_file(), folder.tables_file());
  folder.fs->Rename(scratch_->snapshots().path, folder.snapshots().path);
  folder.fs->SyncFolder(folder.path);
  store_.NoteSeed(note_);
  CrashPoint("reseed-noted");
  folder.fs->Rename(scratch_->log().path, folder.log().path);
  folder.fs->SyncFolder(folder.path);
}

}  // namespace redoubt
