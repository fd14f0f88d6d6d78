#include "primary/recovery/power_cut.h"

#include <fmt/format.h>

#include <unordered_map>

#include "applier/audit/diverged.h"
#include "applier/redo/redo_pool.h"
#include "primary/recovery/still_database.h"
#include "shared/base/crash_point.h"
#include "shared/log/transaction_reader.h"
#include "shared/sqlite/wal_publisher.h"

namespace redoubt {
namespace {

void ForEachCommit(const UnsureCommits& commits, const Commit& after,
                   const std::function<void(const Commit&, TransactionReader&)>& visit) {
  TransactionReader reader(commits.work.store.folder().log(), after.lsa);
  while (const Commit* commit = reader.Next(commits.last.lsa)) visit(*commit, reader);
}

// The database's checksum after each commit in the -wal, by its frame. Empty if a checkpoint has run.
std::unordered_map<FrameNumber, std::uint64_t> ChecksumsInWal(DatabaseFile& database, const Commit& start,
                                                              const Progress& progress) {
  const WalIndexHeader header = database.ReadHeader();
  const FrameNumber first = start.wal_salts == header.salts ? start.wal_frame : 0;
  std::optional<WalTail> tail = WalTail::At(database, {header.salts, first, start.page_count});
  if (!tail || DatabaseChecksum(ChecksumsAt(*tail, database.page_size(), progress)) != start.checksum)
    return {};
  std::uint64_t checksum = start.checksum;
  std::unordered_map<FrameNumber, std::uint64_t> found{{first, checksum}};
  tail->Advance(header, [&](Transition& transition) {
    for (const PageNumber page : transition.pages)
      checksum ^= PageChecksum(page, *transition.before.Read(page)) ^
                  PageChecksum(page, *transition.after.Read(page));
    found[transition.end.frame] = checksum;
  });
  return found;
}

// The last of the commits that the -wal still has in its place, if the -wal can tell.
std::optional<Commit> LastInWal(const UnsureCommits& commits, DatabaseFile& database) {
  const std::uint64_t salts = database.ReadHeader().salts;
  if (commits.last.wal_salts != salts) return std::nullopt;
  Commit kept = commits.sure;
  ForEachCommit(commits, commits.sure, [&](const Commit& commit, TransactionReader&) {
    if (commit.wal_salts != salts) kept = commit;
  });
  const auto checksums = ChecksumsInWal(database, kept, commits.work.progress());
  if (checksums.empty()) return std::nullopt;
  ForEachCommit(commits, kept, [&](const Commit& commit, TransactionReader&) {
    const auto found = checksums.find(commit.wal_frame);
    if (found != checksums.end() && found->second == commit.checksum) kept = commit;
  });
  return kept;
}

// A commit is there if each of its pages is as it, or a later one, left it.
Commit LastByPages(const UnsureCommits& commits, const PageChecksums& present) {
  PageChecksums logged = commits.work.store.folder().ChecksumsAt(commits.sure, commits.work.progress());
  if (logged.empty()) return commits.sure;
  std::unordered_map<PageNumber, Commit> unseen_after;
  Commit previous = commits.sure;
  ForEachCommit(commits, commits.sure, [&](const Commit& commit, TransactionReader& reader) {
    reader.ForEachChange([&](const LoggedChange& change) {
      const PageNumber page = change.page;
      AdvanceChecksum(logged, change);
      unseen_after.try_emplace(page, previous);
      if (logged[page] == (page < present.size() ? present[page] : 0)) unseen_after.erase(page);
    });
    previous = commit;
  });
  Commit kept = commits.last;
  for (const auto& [page, commit] : unseen_after) kept = commit.lsa < kept.lsa ? commit : kept;
  return kept;
}

}  // namespace

bool RedoLostCommits(const UnsureCommits& commits, DatabaseFile& database, const WalTail& head,
                     std::uint64_t checksum) {
  // An application may well bring its database back to an earlier state. That leaves frames in the -wal, or a
  // later time on the file.
  const WalPosition& at = head.position();
  const WallTime written(Duration(database.file().Stamp().modified_nanoseconds / 1000));
  const auto is_untouched_since = [&](const Commit& commit) {
    return at.frame == 0 ? written <= commits.last.time
                         : at.salts == commit.wal_salts && at.frame == commit.wal_frame;
  };
  std::optional<Commit> shown;
  const auto consider = [&](const Commit& commit) {
    if (commit.checksum == checksum && commit.page_count == at.page_count && is_untouched_since(commit) &&
        commit.page_size == database.page_size())
      shown = commit;
    if (commit.kind == CommitKind::kRebased && commit.checksum != checksum) shown.reset();
  };
  consider(commits.sure);
  ForEachCommit(commits, commits.sure, [&](const Commit& commit, TransactionReader&) { consider(commit); });
  if (!shown) return false;

  const std::unique_ptr<WalPublisher> publisher = WalPublisher::Try(database, 1s);
  const WalIndexHeader header = database.ReadHeader();
  if (!publisher || header.salts != at.salts || header.last_frame != at.frame) return false;
  RedoPool pool(*publisher, commits.work.options.redo_workers, Direction::kRedo);
  std::uint64_t count = 0;
  ForEachCommit(commits, *shown, [&](const Commit&, TransactionReader& reader) {
    reader.ForEachChange([&](const LoggedChange& change) { pool.Add(change, change.record); });
    ++count;
  });
  pool.Publish(commits.last.page_count);
  publisher->Sync();
  CrashPoint("lost-commits-redone");
  commits.work.journal.Note(
      "resume", fmt::format("the power cut took {} commits from {}, and the log gave them back", count,
                            database.path().native()));
  return true;
}

Commit LastCommitKept(const UnsureCommits& commits, DatabaseFile& database, const PageChecksums& present) {
  const std::optional<Commit> in_wal = LastInWal(commits, database);
  return in_wal ? *in_wal : LastByPages(commits, present);
}

void SaveLostCommits(const Workspace& work, const Commit& kept) {
  const SavedCommits saved =
      SaveDivergedCommits(work.store.folder(), work.store.RequireLog()->flushed(), kept);
  work.journal.Note("rewind",
                    fmt::format("{} was written after the power cut, and may lack the last {} commits from "
                                "before it; they are saved in {}",
                                work.options.path.native(), saved.count, saved.folder.native()));
}

}  // namespace redoubt
