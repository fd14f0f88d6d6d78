#include "shared/shipping/log_repair.h"

#include "redoubt/v1/replication.pb.h"
#include "shared/shipping/peer.h"

namespace redoubt {
namespace {

constexpr Duration kFetchPatience = 4 * kSilenceMax;  // For one message, which may hold 256 KiB.

CallTo<method::kFetchLog> AskForLog(Channel& peer, const std::string& database, Lsa from, Lsa to) {
  v1::FetchLogRequest request;
  request.set_database(database);
  request.set_from(from.byte);
  request.set_to(to.byte);
  return peer.Start(method::kFetchLog, request);
}

}  // namespace

std::vector<DamagedSegment> FindDamagedSegments(const LogFolder& log, Lsa flushed, const Progress& progress) {
  std::vector<DamagedSegment> damaged;
  const std::vector<Lsa> starts = log.Segments();
  for (std::size_t at = 0; at < starts.size() && starts[at] < flushed; ++at) {
    const Lsa end = at + 1 < starts.size() ? std::min(starts[at + 1], flushed) : flushed;
    try {
      CheckSegment(log, starts[at], end);
    } catch (const Error& error) {
      if (error.fault() == Fault::kDamaged) damaged.push_back({starts[at], end, error.what()});
      if (error.fault() != Fault::kDamaged && error.fault() != Fault::kNotKept) throw;
    }
    progress("checking the log", BytesBetween(starts.front(), end), BytesBetween(starts.front(), flushed));
  }
  return damaged;
}

LogState FetchLog(Channel& peer, const std::string& database, std::uint64_t database_id, Lsa from, Lsa to,
                  const LogFolder& into, Cancellation& cancellation) {
  const auto call = AskForLog(peer, database, from, to);
  const Subscription interrupt = cancellation.OnCancel([call] { call->Cancel(); });

  std::optional<Log> copy;
  for (v1::LogChunk chunk; call->Read(chunk, kFetchPatience);) {
    if (!copy) {
      const auto first = FirstRecordOfPage(from.page(), chunk.records());
      if (!first || first->lsa != from) break;
      copy.emplace(into, LogState{.end = *first, .lineage = std::make_shared<Lineage>(Lineage{database_id})},
                   0);
    }
    copy->AppendCopied({chunk.from()}, chunk.records());
    if (copy->appended().end.lsa > to) break;
  }
  if (!copy) return {};
  copy->Flush();
  return copy->flushed();
}

bool ExtendLog(Log& log, Channel& peer, const std::string& database, Lsa to, Cancellation& cancellation) {
  const auto call = AskForLog(peer, database, log.appended().end.lsa, to);
  const Subscription interrupt = cancellation.OnCancel([call] { call->Cancel(); });
  for (v1::LogChunk chunk; call->Read(chunk, kFetchPatience);) {
    const auto before = log.appended().lineage,
               after = log.StateAfter({chunk.from()}, chunk.records()).lineage;
    if (after->successor != before->successor || after->membership != before->membership) return false;
    log.AppendCopied({chunk.from()}, chunk.records());
  }
  return true;
}

void RepairSegment(Store& store, const DamagedSegment& damaged, LogPoint flushed, Channel& peer,
                   const std::string& database, Cancellation& cancellation) {
  const LogFolder log = store.folder().log();
  const Store::Pin pin = store.PinLog(damaged.start);
  const LogPoint anchor = damaged.end == flushed.lsa ? flushed : LogReader(log, damaged.end).position();
  const ScratchFolder scratch(store, "repair");
  const LogFolder fetched = scratch->log();
  if (FetchLog(peer, database, store.control().database_id, damaged.start, damaged.end, fetched, cancellation)
          .end != anchor)
    throw Error(Fault::kRefused, "the peer's log differs from this one");

  if (const auto open = store.log()) open->CheckActiveSegment();  // Or its writer would keep another file.
  // In place, so that open readers and the active log's writer see the repair.
  const std::vector<Lsa> starts = fetched.Segments();
  for (std::size_t at = 0; at < starts.size(); ++at) {
    const std::uint64_t size =
        BytesBetween(starts[at], at + 1 < starts.size() ? starts[at + 1] : damaged.end);
    const Path path = log.SegmentPath(starts[at]);
    const auto from = log.fs->Open(fetched.SegmentPath(starts[at]), OpenMode::kRead);
    const auto to = log.fs->Open(path, log.fs->Exists(path) ? OpenMode::kWrite : OpenMode::kCreate);
    for (std::uint64_t offset = 0; offset < size; offset += kMiB) {
      to->WriteAt(offset, ReadBytes(*from, offset, std::min(kMiB, size - offset)));
    }
    to->Sync();
  }
  log.fs->SyncFolder(log.path);
}

}  // namespace redoubt
