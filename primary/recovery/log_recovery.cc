#include "primary/recovery/log_recovery.h"

#include <fcntl.h>
#include <fmt/format.h>

#include "primary/recovery/epoch.h"
#include "primary/recovery/primary_file.h"
#include "shared/base/crash_point.h"
#include "shared/upkeep/advice.h"
#include "shared/upkeep/inspection.h"

namespace redoubt {
namespace {

// A log that replaces a lost one starts past anything that a follower may have of that.
constexpr std::uint64_t kPagesSkipped = 1 << 22;

void StartLog(const Workspace& work, const NodeContext& node, PrimaryFile& file) {
  file.Open();
  const Control control = work.store.control();
  const LogState lost = control.log_state.empty() ? LogState() : DecodeLogState(control.log_state);
  const std::string& last_primary =
      lost.lineage->successor.empty() ? lost.lineage->current().primary : lost.lineage->successor;
  if (!last_primary.empty() && last_primary != node.name) {
    throw Error(Fault::kRefused,
                fmt::format("by the log that was given up, the primary is {}, not this node", last_primary),
                fmt::format("to be its standby, move the database and {} away, and start with --follow; if "
                            "this is that node, give --name",
                            work.options.data_dir.native()));
  }
  auto lineage = std::make_shared<Lineage>(*lost.lineage);
  lineage->database_id = control.database_id;
  lineage->successor.clear();
  for (Member& member : lineage->membership.members) member.in_sync = false;
  lineage->membership.Set({node.name, node.address, control.incarnation});
  const std::uint64_t first_page =
      lost.lineage->epochs.empty()
          ? 1
          : std::max(lost.commit.lsa, lost.lineage->current().start).page() + kPagesSkipped;

  // An interrupted attempt has told no one of its epoch, but gets no second use of it either.
  work.store.CloseLog();
  const std::uint64_t id = work.store.OwnFirstEpoch();
  CutLog(work.store.folder().log(), {});
  const auto log =
      work.store.CreateLog({.end = {Lsa::OfPage(first_page)}, .time = lost.time, .lineage = lineage});
  CommitLogger logger(*log, node.name, node.address);
  logger.OpenEpoch(lineage->current().number + 1, id);
  logger.LogMembership(lineage->membership);
  log->Flush();
  CrashPoint("log-started");
  work.store.Checkpoint();
}

}  // namespace

bool RecoverOwnLog(const Workspace& work, Neighbours& neighbours, PrimaryFile& file) {
  const Control control = work.store.control();
  if (control.owned_epoch == 0) return false;
  if (control.flushed == LogPoint()) StartLog(work, neighbours.node(), file);

  // Recovery flushes the log's tail, and no commit may be shipped before its frames are durable too.
  if (const Path wal = WalPath(work.options.path); !work.store.log() && IdentifyFile(wal))
    PosixFile(wal, O_RDONLY).Sync();
  std::shared_ptr<Log> log;
  try {
    log = RecoverLog(work, neighbours);
  } catch (const Error& error) {
    if (error.fault() != Fault::kDamaged) throw;
    throw Error(
        Fault::kRefused, Mention(error.what()),
        fmt::format("start a standby that has that part, or run `redoubt adopt {}` to go on from the "
                    "database as it is",
                    DatabaseArguments(work.options.path, work.options.data_dir, work.options.log_key)));
  }
  if (work.store.Summarize().is_primary) return true;
  // It stepped down, or never got as far as opening its epoch. Either way the database is fenced.
  GiveUpEpoch(work, log->flushed().commit);
  return false;
}

}  // namespace redoubt
