#include "replica/standby/standby_recovery.h"

#include <fmt/format.h>

#include "replica/standby/rewind.h"
#include "replica/standby/staged_database.h"
#include "replica/standby/standby_file.h"
#include "shared/base/crash_point.h"
#include "shared/base/outcome.h"
#include "shared/log/transaction_reader.h"
#include "shared/sqlite/wal_repair.h"
#include "shared/store/resting_checksums.h"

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
std::optional<Commit> FindShown(const Upkeep::Context& context, HeldFile& held, WalPublisher& publisher,
                                Lsa end) {
  const Workspace& work = context.work;
  held.database->writes().TakeSuspicion();
  context.suspicions.Clear(context.suspicions.foreign_writes());
  held.checksums = TakeRestingChecksums(work.store.folder(), held.database->file());
  if (held.checksums.empty() || held.database->ReadHeader().last_frame != 0) {
    held.checksums = ChecksumsOf(publisher, work.progress());
  } else {
    context.suspicions.DueWithin(kInspectionAfterRest);
  }
  const std::uint64_t checksum = DatabaseChecksum(held.checksums);
  const LogFolder log = work.store.folder().log();
  const Lsa from = work.store.control().applied;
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
void Reinstall(const Workspace& work, Lsa end, std::string_view why, const Path& keep_under) {
  const Path folder = NewDatedFolder(work.store.fs(), keep_under);
  KeepDatabaseAside(work.store.fs(), work.options.path, folder);
  StagedDatabase::Discard(work.store.fs(), work.options.path);
  work.store.BeginInstall(end);
  work.journal.Note("reseed",
                    fmt::format("{} {}, so it is built again{}", work.options.path.native(), why,
                                work.store.fs().Exists(folder) ? "; it is kept in " + folder.native() : ""));
}

// Nothing if the database is to be built again, or if it may be ahead of the log.
std::optional<Commit> Examine(const Upkeep::Context& context, HeldFile& held, const LogState& state,
                              bool may_await_log = false) {
  const Workspace& work = context.work;
  if (held.shown) return std::exchange(held.shown, std::nullopt);
  const DataFolder& folder = work.store.folder();
  const auto give_up = [&](std::string_view why, const Path& keep_under) {
    Reinstall(work, state.commit.lsa, why, keep_under);
    return std::nullopt;
  };
  if (!IdentifyFile(work.options.path)) return give_up("is missing", folder.history());
  try {
    held.Open(work.options.path);
  } catch (const Error& error) {
    if (error.fault() != Fault::kDamaged) throw;
    // A primary that gave up its file may have had commits in it that no log has.
    return give_up("cannot be read",
                   work.store.control().file == FileIdentity() ? folder.diverged() : folder.history());
  }

  WalPublisher publisher(*held.database, 10s);
  const FileIdentity identity = held.database->identity();
  if (!publisher.fenced() && identity == work.store.control().file)
    throw NotAStandbyFile(work.options.path, work.store);
  const bool was_fenced = publisher.fenced();
  const std::optional<Commit> shown = FindShown(context, held, publisher, state.end.lsa);
  if (!shown && may_await_log && was_fenced) return std::nullopt;
  if (!shown) give_up("shows no commit of the log", was_fenced ? folder.history() : folder.diverged());
  MendAndFence(*held.database, publisher);
  work.store.NoteFile(identity);
  return shown;
}

// Or else the first that it can show.
Commit LastDueCommit(const Workspace& work, const StagedDatabase& staged, const Commit& last,
                     Duration delay) {
  const auto due = [&](const Commit& each) { return work.store.ages().Of(each.lsa) >= delay; };
  Commit target = staged.shown().value_or(last);
  if (!staged.shown()) {
    for (const Snapshot& snapshot : work.store.folder().SnapshotsFor(last.lsa)) {
      target = snapshot.end;
      if (due(target)) break;
    }
  }
  TransactionReader reader(work.store.folder().log(), target.lsa);
  for (const Commit* next = nullptr; (next = reader.Next(last.lsa)) != nullptr && due(*next);) target = *next;
  return target;
}

void FinishRewind(const Upkeep::Context& context, HeldFile& held) {
  const Workspace& work = context.work;
  work.store.CloseLog();
  const LogFolder log = work.store.folder().log();
  const LogState state = AnalyzeLog(log).value_or(LogState());
  std::optional<Commit> shown;
  if (work.store.control().install_from == Lsa()) shown = Examine(context, held, state);
  if (shown) {
    WalPublisher publisher(held.Open(work.options.path), 10s);
    shown = UndoPastFork(work.store, publisher, *shown, work.options.redo_workers, work.progress());
  }
  CutAtFork(work.store);
  held.shown = shown;
}

}  // namespace

StandbyStart RecoverStandby(const Upkeep::Context& context, HeldFile& held) {
  const Workspace& work = context.work;
  const Control control = work.store.control();
  if (control.database_id == 0) CheckVacant(work.options.path);
  work.trust().Settle();  // What it knew as a primary.
  if (control.flushed == LogPoint() && control.log_start == LogPoint()) return {};
  std::optional<Commit> shown;
  const std::optional<Error> loss = LossIn([&] {
    if (control.rewind_to != Lsa()) FinishRewind(context, held);
    const LogState state = RecoverLog(work, context.neighbours)->flushed();
    if (work.store.control().install_from == Lsa())
      shown = Examine(context, held, state, work.store.control().doubted_epoch != 0);
  });
  if (!loss) return {.shown = shown, .awaits_log = !shown && work.store.control().install_from == Lsa()};
  work.store.CloseLog();
  return {.reseed = Reseed{loss->what(), control.rewind_to != Lsa()}};
}

std::optional<Reseed> InstallDatabase(const Workspace& work, HeldFile& held, const LogState& state,
                                      Duration delay) {
  held.Close();
  const std::optional<Error> loss = LossIn([&] {
    StagedDatabase staged(work, std::move(held.checksums));
    const Commit target =
        delay > Duration() ? LastDueCommit(work, staged, state.commit, delay) : state.commit;
    held.checksums = staged.BringTo(target);
    Install(work.store, work.options.path, target, staged.file(), work.progress());
    StagedDatabase::Discard(work.store.fs(), work.options.path);
    held.shown = target;
  });
  return loss ? std::optional(Reseed{loss->what()}) : std::nullopt;
}

void PrepareReseed(const Workspace& work, HeldFile& held, const Reseed& reseed, Seed& replacement) {
  const DataFolder& folder = work.store.folder();
  held.Close();
  std::string text = "seeding again: " + reseed.reason;
  if (reseed.diverged) {
    const Path kept = NewDatedFolder(*folder.fs, folder.diverged());
    KeepDatabaseAside(*folder.fs, work.options.path, kept);
    text += fmt::format("; the database as it was is kept in {}", kept.native());
  }
  CrashPoint("reseed-kept");
  work.store.SetLogAside(reseed.diverged ? folder.diverged() : folder.history());
  held.checksums = replacement.MoveIn();
  work.journal.Note("reseed", text);
}

std::optional<Reseed> ObstacleToRewind(const Workspace& work, Lsa fork, bool installed) {
  const LogState state = work.store.RequireLog()->flushed();
  if (installed && CanRewind(work.store, state, fork)) return std::nullopt;
  return Reseed{"a later epoch left this node's history at a point that its log cannot go back to",
                state.commit.lsa > fork};
}

void PrepareRewind(const Workspace& work, Lsa fork, std::string_view which) {
  const SavedCommits saved = BeginRewind(work.store, work.store.RequireLog()->flushed(), fork);
  work.store.CloseLog();
  if (saved.folder.empty()) return;
  work.journal.Note("rewind", fmt::format("undoing {} commits that {}; they are saved in {}",
                                          saved.count == 0 ? "the" : std::to_string(saved.count), which,
                                          saved.folder.native()));
}

}  // namespace redoubt
