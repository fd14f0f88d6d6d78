#include "daemon/supervisor/open_database.h"

#include "applier/history/table_history.h"
#include "shared/store/log_key.h"
#include "shared/upkeep/window.h"

namespace redoubt {

OpenDatabase::OpenDatabase(const DatabaseOptions& options, const NodeContext& node, Journal& journal,
                           Waker wake, Waker news, Waker progress, std::shared_ptr<Cancellation> cancellation)
    : options_(options),
      journal_(journal),
      wake_(std::move(wake)),
      news_(std::move(news)),
      progress_(std::move(progress)),
      disk_(options.data_dir, WalPath(options.path)),
      sealed_disk_(DataDisk(disk_, options.data_dir, options.log_key)),
      store_(sealed_disk_, options.data_dir, SegmentBytesFor(options, disk_.Measure())),
      suspicions_(options.verify_every),
      neighbours_(node, options.name, options.follow, store_,
                  {news_, wake_, [this](const Error&) { suspicions_.Raise(); }}),
      changes_(store_, RowCacheBytesFor(disk_.Measure()),
               {[this] { return neighbours_.freshness(); }, [this] { return neighbours_.Self(); },
                [this](const Error&) { suspicions_.Raise(); },
                [&journal](const std::string& text) { journal.Note("changes", text); }}) {
  const std::size_t encrypted =
      ApplyLogKey(sealed_disk_, options.data_dir, Work(std::move(cancellation)).progress());
  binding_.emplace(journal, sealed_disk_, options.data_dir);
  if (encrypted != 0)
    journal.Note("key", fmt::format("encrypted {} files with the key {:08x}, the first of {}", encrypted,
                                    static_cast<std::uint32_t>(sealed_disk_.ring().keys().front().id),
                                    options.log_key.native()));
  store_.ages().SetDelay(options.delay);
  if (!options.audit.folder.empty())
    audit_.emplace(Work(nullptr), options.audit, changes_.cache(), suspicions_);
  if (!audit_ && store_.control().holds.contains(kOwnAuditHold)) store_.ReleaseHold(kOwnAuditHold);
  if (options.archive.in_use())
    archiver_.emplace(Work(std::make_shared<Cancellation>()), options.archive, news_);
  if (!archiver_ && store_.control().holds.contains(kArchiveHold)) store_.ReleaseHold(kArchiveHold);
}

Workspace OpenDatabase::Work(std::shared_ptr<Cancellation> cancellation) {
  return {options_, store_, disk_, journal_, std::move(cancellation)};
}

RoleContext OpenDatabase::ContextForRole(std::shared_ptr<Cancellation> cancellation, ErrorHandler fail) {
  const auto record_tables = [this](const std::shared_ptr<Log>& log, const Commit& commit,
                                    const Progress& progress) {
    TableHistory::Record(changes_.cache().HistoryOf(log, progress), commit);
  };
  return {{Work(std::move(cancellation)), neighbours_, suspicions_, record_tables, std::move(fail)},
          wake_,
          news_,
          progress_};
}

}  // namespace redoubt
