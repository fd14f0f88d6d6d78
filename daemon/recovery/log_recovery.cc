#include "daemon/recovery/log_recovery.h"

#include <fcntl.h>
#include <fmt/format.h>

#include "daemon/database/inspection.h"
#include "daemon/recovery/primary_file.h"
#include "daemon/roles/epoch.h"
#include "shared/base/crash_point.h"
#include "shared/base/random.h"

namespace redoubt {
namespace {

// A log that replaces a lost one starts past anything that a follower may have of that.
constexpr std::uint64_t kPagesSkipped = 1 << 22;

void StartLog(Site& site) {
  OpenPrimaryDatabase(site);
  const Control control = site.store.control();
  const LogState lost = control.log_state.empty() ? LogState() : DecodeLogState(control.log_state);
  const std::string& last_primary =
      lost.lineage->successor.empty() ? lost.lineage->current().primary : lost.lineage->successor;
  if (!last_primary.empty() && last_primary != site.node.name) {
    throw Error(Fault::kRefused,
                fmt::format("by the log that was given up, the primary is {}, not this node", last_primary),
                fmt::format("to be its standby, move the database and {} away, and start with --follow; if "
                            "this is that node, give --name",
                            site.options.data_dir.native()));
  }
  auto lineage = std::make_shared<Lineage>(*lost.lineage);
  lineage->database_id = control.database_id;
  lineage->successor.clear();
  for (Member& member : lineage->membership.members) member.in_sync = false;
  lineage->membership.Set({site.node.name, site.node.address, control.incarnation});
  const std::uint64_t first_page =
      lost.lineage->epochs.empty()
          ? 1
          : std::max(lost.commit.lsa, lost.lineage->current().start).page() + kPagesSkipped;

  // An interrupted attempt has told no one of its epoch, but gets no second use of it either.
  const std::uint64_t id = RandomId();
  site.store.CloseLog();
  site.store.UpdateControl([&](Control& changed) { changed.owned_epoch = id; });
  CutLog(site.store.folder().log(), {});
  const auto log =
      site.store.CreateLog({.end = {Lsa::OfPage(first_page)}, .time = lost.time, .lineage = lineage});
  CommitLogger logger(*log, site.node.name, site.node.address);
  logger.OpenEpoch(lineage->current().number + 1, id);
  logger.LogMembership(lineage->membership);
  log->Flush();
  CrashPoint("log-started");
  site.store.Checkpoint();
}

}  // namespace

std::shared_ptr<Log> RecoverLog(Site& site) {
  if (auto open = site.store.log()) return open;
  try {
    return site.store.OpenLog();
  } catch (const Error& error) {
    const LogPoint flushed =
        std::max(site.store.control().flushed, site.store.folder().log().ReadFlushMark());
    if (error.fault() != Fault::kDamaged || flushed == LogPoint()) throw;
    const auto damaged = FindDamagedSegments(site.store.folder().log(), flushed.lsa, site.progress());
    if (MendLog(site, damaged, flushed).size() == damaged.size()) throw;
  }
  return site.store.OpenLog();
}

bool RecoverOwnLog(Site& site) {
  const Control control = site.store.control();
  if (control.owned_epoch == 0) return false;
  if (control.flushed == LogPoint()) StartLog(site);

  // Recovery flushes the log's tail, and no commit may be shipped before its frames are durable too.
  if (const Path wal = WalPath(site.options.path); !site.store.log() && IdentifyFile(wal))
    PosixFile(wal, O_RDONLY).Sync();
  std::shared_ptr<Log> log;
  try {
    log = RecoverLog(site);
  } catch (const Error& error) {
    if (error.fault() != Fault::kDamaged) throw;
    throw Error(Fault::kRefused, error.what(),
                fmt::format("start a standby that has that part, or run `redoubt adopt {}` to go on from the "
                            "database as it is",
                            site.options.path.native()));
  }
  if (site.Self().is_primary) return true;
  // It stepped down, or never got as far as opening its epoch. Either way the database is fenced.
  GiveUpEpoch(site, log->flushed().commit);
  return false;
}

}  // namespace redoubt
