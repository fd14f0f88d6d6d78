#include "daemon/recovery/standby_recovery.h"

#include <fmt/format.h>

#include "daemon/recovery/log_recovery.h"
#include "replica/rewind.h"
#include "replica/standby_file.h"
#include "shared/base/crash_point.h"
#include "shared/log/transaction_reader.h"
#include "shared/sqlite/wal_repair.h"

namespace redoubt {
namespace {

PageChecksums ChecksumsOf(WalPublisher& publisher, const Progress& progress) {
  const std::size_t page_size = publisher.page_size();
  PageChecksums checksums(std::size_t{publisher.page_count()} + 1);
  std::string images;
  for (PageNumber page = 1; page <= publisher.page_count();) {
    publisher.ReadPages(page, kRunBytes, images);
    for (std::size_t at = 0; at < images.size(); at += page_size, ++page)
      checksums[page] = PageChecksum(page, std::string_view(images).substr(at, page_size));
    progress("comparing the database with the log", (page - 1) * page_size,
             publisher.page_count() * page_size);
  }
  return checksums;
}

// The latest commit from the checkpoint on that the database equals.
std::optional<Commit> FindShown(Site& site, WalPublisher& publisher, Lsa end) {
  site.database->writes().TakeSuspicion();
  site.suspicions_cleared = site.suspicions.load();
  site.checksums = ChecksumsOf(publisher, site.progress());
  const std::uint64_t checksum = DatabaseChecksum(site.checksums);
  const LogFolder log = site.store.folder().log();
  const Lsa from = site.store.control().applied;
  std::optional<Commit> shown;
  const auto consider = [&](const Commit& commit) {
    if (commit.checksum == checksum && commit.page_count == publisher.page_count() &&
        commit.page_size == publisher.page_size())
      shown = commit;
  };
  if (const auto first = CommitAt(log, from)) consider(*first);
  try {
    TransactionReader reader(log, from);
    while (const Commit* commit = reader.Next(end)) consider(*commit);
  } catch (const Error& error) {
    if (error.fault() != Fault::kDamaged || !shown) throw;  // Redo deals with damage that lies ahead.
  }
  return shown;
}

// Keeps the file as it is, and has another built in its place.
void Reinstall(Site& site, Lsa end, std::string_view why, const Path& keep_under) {
  const Path folder = NewDatedFolder(site.store.fs(), keep_under);
  KeepDatabaseAside(site.store.fs(), site.options.path, folder);
  site.store.UpdateControl([&](Control& control) { control.install_from = end; });
  site.journal.Note("reseed",
                    fmt::format("{} {}, so it is built again{}", site.options.path.native(), why,
                                site.store.fs().Exists(folder) ? "; it is kept in " + folder.native() : ""));
}

// Nothing if the database is to be built again.
std::optional<Commit> Examine(Site& site, const LogState& state) {
  if (site.shown) return std::exchange(site.shown, std::nullopt);
  const DataFolder& folder = site.store.folder();
  const auto give_up = [&](std::string_view why, const Path& keep_under) {
    Reinstall(site, state.commit.lsa, why, keep_under);
    return std::nullopt;
  };
  if (!IdentifyFile(site.options.path)) return give_up("is missing", folder.history());
  try {
    site.OpenDatabase();
  } catch (const Error& error) {
    if (error.fault() != Fault::kDamaged) throw;
    // A primary that gave up its file may have had commits in it that no log has.
    return give_up("cannot be read",
                   site.store.control().file == FileIdentity() ? folder.diverged() : folder.history());
  }

  WalPublisher publisher(*site.database, 10s);
  const FileIdentity identity = site.database->identity();
  if (!publisher.fenced() && identity == site.store.control().file)
    throw NotAStandbyFile(site.options.path, site.store);
  const bool was_fenced = publisher.fenced();
  const std::optional<Commit> shown = FindShown(site, publisher, state.end.lsa);
  if (!shown) give_up("shows no commit of the log", was_fenced ? folder.history() : folder.diverged());
  MendAndFence(*site.database, publisher);
  site.store.UpdateControl([&](Control& control) { control.file = identity; });
  return shown;
}

void FinishRewind(Site& site) {
  site.store.CloseLog();
  const LogFolder log = site.store.folder().log();
  const LogState state = AnalyzeLog(log).value_or(LogState());
  std::optional<Commit> shown;
  if (site.store.control().install_from == Lsa()) shown = Examine(site, state);
  if (shown) {
    WalPublisher publisher(site.OpenDatabase(), 10s);
    shown = UndoPastFork(site.store, publisher, *shown, site.options.redo_workers, site.progress());
  }
  CutAtFork(site.store);
  site.shown = shown;
}

}  // namespace

StandbyStart RecoverStandby(Site& site) {
  const Control control = site.store.control();
  if (control.database_id == 0) CheckVacant(site.options.path);
  site.trust.Settle();  // What it knew as a primary.
  if (control.flushed == LogPoint() && control.log_start == LogPoint()) return {};
  try {
    if (control.rewind_to != Lsa()) FinishRewind(site);
    const LogState state = RecoverLog(site)->flushed();
    if (site.store.control().install_from == Lsa()) {
      if (const auto shown = Examine(site, state)) return {shown};
    }
    return {};
  } catch (const Error& error) {
    if (error.fault() != Fault::kDamaged && error.fault() != Fault::kNotKept) throw;
    site.store.CloseLog();
    return {.reseed = Reseed{error.what(), control.rewind_to != Lsa()}};
  }
}

std::optional<Reseed> InstallDatabase(Site& site, const LogState& state) {
  site.shown.reset();
  site.database.reset();
  try {
    Commit target = state.commit;
    const std::vector<Snapshot> snapshots = site.store.folder().SnapshotsFor(target.lsa);
    if (site.options.delay > Duration() && !snapshots.empty()) {
      // The last commit that is due, or else the first that it can show.
      const auto due = [&](const Commit& each) {
        return site.store.ages().Of(each.lsa) >= site.options.delay;
      };
      const auto start = std::find_if(snapshots.begin(), snapshots.end() - 1,
                                      [&](const Snapshot& each) { return due(each.end); });
      target = start->end;
      TransactionReader reader(site.store.folder().log(), target.lsa);
      for (const Commit* next = nullptr; (next = reader.Next(state.commit.lsa)) != nullptr && due(*next);)
        target = *next;
    }
    Install(site.store, site.options.path, target, {site.options.redo_workers, site.progress()});
    site.shown = target;
    return std::nullopt;
  } catch (const Error& error) {
    if (error.fault() != Fault::kDamaged && error.fault() != Fault::kNotKept) throw;
    return Reseed{error.what()};
  }
}

void PrepareReseed(Site& site, const Reseed& reseed, Replacement& replacement) {
  const DataFolder& folder = site.store.folder();
  site.shown.reset();
  site.database.reset();
  std::string text = "seeding again: " + reseed.reason;
  if (reseed.diverged) {
    const Path kept = NewDatedFolder(*folder.fs, folder.diverged());
    KeepDatabaseAside(*folder.fs, site.options.path, kept);
    text += fmt::format("; the database as it was is kept in {}", kept.native());
  }
  CrashPoint("reseed-kept");
  site.store.SetLogAside(reseed.diverged ? folder.diverged() : folder.history());
  replacement.MoveIn();
  site.journal.Note("reseed", text);
}

std::optional<Reseed> ObstacleToRewind(Site& site, Lsa fork, bool installed) {
  const LogState state = site.store.RequireLog()->flushed();
  if (installed && CanRewind(site.store, state, fork)) return std::nullopt;
  return Reseed{"a later epoch left this node's history at a point that its log cannot go back to",
                state.commit.lsa > fork};
}

void PrepareRewind(Site& site, Lsa fork, std::string_view which) {
  const SavedCommits saved = BeginRewind(site.store, site.store.RequireLog()->flushed(), fork);
  site.store.CloseLog();
  if (saved.folder.empty()) return;
  site.journal.Note("rewind", fmt::format("undoing {} commits that {}; they are saved in {}",
                                          saved.count == 0 ? "the" : std::to_string(saved.count), which,
                                          saved.folder.native()));
}

}  // namespace redoubt
