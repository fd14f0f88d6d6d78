#include "replica/standby/archived_log.h"

#include "shared/log/log_queries.h"
#include "shared/shipping/log_sender.h"

namespace redoubt {

// A store that has gone silent would hold up a promotion for minutes.
std::unique_ptr<ArchivedLog> ArchivedLog::Find(const Workspace& work, const ArchiveOptions& options,
                                               std::uint64_t database_id, Duration patience) {
  const auto cancellation = std::make_shared<Cancellation>();
  Subscription interrupt = work.cancellation->OnCancel([cancellation] { cancellation->Cancel(); });
  const auto listing = std::make_shared<const Waker>([cancellation] { cancellation->Cancel(); });
  RingAt(Now() + patience, Waker([unless_over = std::weak_ptr(listing)] {
           if (const auto give_up = unless_over.lock()) (*give_up)();
         }));
  try {
    const std::shared_ptr<Bucket> bucket = OpenBucket(options.bucket, cancellation);
    const std::optional<ArchivePlace> place = FindPlace(*bucket, {work.options.name, database_id});
    if (!place) return nullptr;
    return std::make_unique<ArchivedLog>(work, std::make_shared<Archive>(options, bucket, *place),
                                         std::move(interrupt));
  } catch (const Error& error) {
    work.cancellation->ThrowIfCancelled();
    if (error.fault() == Fault::kNotKept) return nullptr;
    if (error.fault() != Fault::kCancelled) throw;
    throw Error(Fault::kFailed, fmt::format("{} does not answer in time", options.bucket.url),
                "check the store, and the network to it");
  }
}

ArchivedLog::ArchivedLog(const Workspace& work, std::shared_ptr<Archive> archive, Subscription interrupt)
    : work_(work), archive_(std::move(archive)), interrupt_(std::move(interrupt)), reader_(archive_) {}

ArchivedLog::Usable ArchivedLog::UsableFrom(Lsa shown) const {
  const std::unique_ptr<ArchiveView> view = reader_.LogFrom({end().byte - 1});
  if (view && view->State().base <= shown) return {end(), end()};
  const ArchiveReader::Part part = reader_.LastRestorable();
  return {part.state.end.lsa, part.rebase != Lsa() ? Lsa{part.rebase.byte - 1} : part.state.end.lsa};
}

bool ArchivedLog::Extend(Log& log, Lsa limit, const Callback& appended) const {
  const LogPoint own = log.appended().end;
  const std::unique_ptr<ArchiveView> view = reader_.LogFrom(own.lsa);
  if (!view) return false;
  const ReaderMark mark(archive_);
  const LogPoint end = view->State().end;
  limit = std::min(limit, end.lsa);
  if (limit <= own.lsa || !LogContains(view->folder().log(), end, own)) return false;

  log.SettleUpTo(limit);
  for (LogReader records(view->folder().log(), own.lsa); records.position().lsa < limit;) {
    const Lsa from = records.position().lsa;
    log.AppendCopied(from, ReadChunk(records, limit, kArchivedPieceBytes));
    log.Flush();
    appended();
    work_.progress()("fetching log from the archive", BytesBetween(own.lsa, records.position().lsa),
                     BytesBetween(own.lsa, limit));
  }
  return true;
}

std::shared_ptr<Seed> ArchivedLog::MakeSeed() const {
  const ReaderMark mark(archive_);
  const ArchiveReader::Part part = reader_.LastRestorable();
  return std::make_shared<Seed>(work_, part.view->folder(), part.state, part.view->FileMode());
}

}  // namespace redoubt
