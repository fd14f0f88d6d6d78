#include "replica/standby/archived_log.h"

#include "shared/archive/archive_reader.h"
#include "shared/log/log_queries.h"
#include "shared/shipping/log_sender.h"
#include "shared/shipping/peer.h"

namespace redoubt {

bool ExtendFromArchive(const Workspace& work, const ArchiveOptions& options, Log& log, const Lineage& source,
                       const Callback& appended) {
  const std::shared_ptr<Bucket> bucket = OpenBucket(options.bucket, work.cancellation);
  const std::vector<ArchivePlace> places = ListPlaces(*bucket);
  const auto place = std::ranges::find(places, source.database_id, &ArchivePlace::database_id);
  if (place == places.end()) return false;
  const auto archive = std::make_shared<Archive>(options, bucket, *place);
  const ReaderMark mark(archive);
  const ArchiveReader reader(archive);
  const LogPoint own = log.appended().end;
  const std::unique_ptr<ArchiveView> view = reader.LogFrom(own.lsa);
  if (!view) return false;
  const LogPoint end = view->State().end;
  const Lsa limit = std::min(end.lsa, Fork(reader.lineage(), source).value_or(Lsa()));
  if (limit <= own.lsa || !LogContains(view->folder().log(), end, own)) return false;

  log.SettleUpTo(limit);
  for (LogReader records(view->folder().log(), own.lsa); records.position().lsa < limit;) {
    const Lsa from = records.position().lsa;
    log.AppendCopied(from, ReadChunk(records, limit, kArchivedPieceBytes));
    log.Flush();
    appended();
    work.progress()("fetching log from the archive", BytesBetween(own.lsa, records.position().lsa),
                    BytesBetween(own.lsa, limit));
  }
  return true;
}

}  // namespace redoubt
