#include "replica/seed.h"

#include "redoubt/v1/replication.pb.h"
#include "shared/base/crash_point.h"

namespace redoubt {

void Seed(Store& store, Channel& channel, const Peer& self, const Peer& upstream, Cancellation& cancellation,
          const Progress& progress) {
  const SnapshotFolder folder = store.folder().snapshots();
  store.fs().Remove(folder.path);  // What an interrupted seed left.
  store.fs().MakeFolder(folder.path);

  v1::SeedRequest request;
  request.set_database(self.database);
  request.set_node(self.name);
  request.set_database_id(upstream.lineage().database_id);
  const std::shared_ptr<Call> call = channel.Start(kSeedMethod, request);
  const Subscription interrupt = cancellation.OnCancel([call] { call->Cancel(); });
  const auto malformed = [&] {
    return Error(Fault::kUnreachable, fmt::format("{} sent a malformed snapshot", upstream.name));
  };

  PendingFile file(store.fs(), folder.path / "seed");
  v1::SeedChunk::Header header;
  std::uint64_t received = 0;
  for (v1::SeedChunk chunk; call->Read(chunk, 10 * kSilenceMax);) {
    if (received == 0) header = chunk.header();
    received += chunk.data().size();
    if (received > header.snapshot_bytes()) throw malformed();
    file.Append(chunk.data());
    progress("seeding", received, header.snapshot_bytes());
  }
  const Snapshot snapshot = SnapshotReader(store.fs(), file.partial_path()).snapshot();
  const Lsa log_start{header.log_start()};
  if (snapshot.database_id != request.database_id() || log_start == Lsa() || log_start.offset() != 0 ||
      log_start > snapshot.start) {
    throw malformed();
  }
  file.CommitAs(folder.PathFor(snapshot.end.lsa));
  CrashPoint("seed-snapshot-fetched");
  store.UpdateControl([&](Control& control) {
    control.database_id = snapshot.database_id;
    control.log_state = EncodeLogState(upstream.log);
    control.log_start = {log_start, header.log_start_chain()};
    control.file_mode = header.file_mode();
    // Readers of an earlier copy must not be taken back.
    control.install_from = std::max(snapshot.end.lsa, upstream.log.commit.lsa);
  });
}

}  // namespace redoubt
