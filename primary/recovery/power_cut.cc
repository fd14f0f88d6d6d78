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

// Whether a page of a table still has the rows that this change put there. Its header changes with every row.
bool StillShows(const PageChange& change, PageView& present) {
  constexpr std::size_t kLeafHeaderBytes = 8, kTellingBytes = 16;
  constexpr char kTableLeaf = 13;
  if (change.page > present.page_count() || change.ranges.size() < kTellingBytes) return false;
  const std::string now(*present.Read(change.page));
  std::string redone = now, undone = now;
  ApplyPageChange(change.ranges, Direction::kRedo, redone);
  ApplyPageChange(change.ranges, Direction::kUndo, undone);
  const auto body = [](std::string_view image) { return image.substr(kLeafHeaderBytes); };
  return now.front() == kTableLeaf && body(redone) == body(now) && body(undone) != body(now);
}

// The last commit of which the pages show something. A page that is as it was before some commit, and has
// never been so since, proves that one missing, and all after it.
Commit LastByPages(const UnsureCommits& commits, PageView& pages, const PageChecksums& present) {
  PageChecksums logged = commits.work.store.folder().ChecksumsAt(commits.sure, commits.work.progress());
  std::unordered_map<PageNumber, Lsa> missing_from;
  std::vector<Commit> shown = {commits.sure};
  ForEachCommit(commits, commits.sure, [&](const Commit& commit, TransactionReader& reader) {
    bool shows = false;
    reader.ForEachChange([&](const LoggedChange& change) {
      shows = shows || StillShows(change, pages);
      if (logged.empty()) return;
      const PageNumber page = change.page;
      const std::uint64_t now = page < present.size() ? present[page] : 0;
      if (now != 0 && page < logged.size() && logged[page] == now) missing_from[page] = commit.lsa;
      AdvanceChecksum(logged, change);
      if (logged[page] == now && missing_from.erase(page) == 0 && now != 0) shows = true;
    });
    if (shows) shown.push_back(commit);
  });
  for (const auto& [page, lsa] : missing_from) {
    while (shown.back().lsa >= lsa) shown.pop_back();
  }
  return shown.back();
}

}  // namespace

bool RedoLostCommits(const UnsureCommits& commits, DatabaseFile& database, const WalTail& head,
                     std::uint64_t checksum) {
  std::optional<Commit> shown;
  const auto consider = [&](const Commit& commit) {
    if (commit.checksum == checksum && commit.page_count == head.position().page_count &&
        commit.page_size == database.page_size())
      shown = commit;
    if (commit.kind == CommitKind::kRebased && commit.checksum != checksum) shown.reset();
  };
  consider(commits.sure);
  ForEachCommit(commits, commits.sure, [&](const Commit& commit, TransactionReader&) { consider(commit); });
  if (!shown) return false;

  const std::unique_ptr<WalPublisher> publisher = WalPublisher::Try(database, 1s);
  const WalIndexHeader header = database.ReadHeader();
  if (!publisher || header.salts != head.position().salts || header.last_frame != head.position().frame)
    return false;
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

void SaveLostCommits(const UnsureCommits& commits, DatabaseFile& database, PageView& pages,
                     const PageChecksums& present) {
  const std::optional<Commit> in_wal = LastInWal(commits, database);
  const Commit kept = in_wal ? *in_wal : LastByPages(commits, pages, present);
  if (kept.checksum == commits.last.checksum) return;
  Store& store = commits.work.store;
  const SavedCommits saved = SaveDivergedCommits(store.folder(), store.RequireLog()->flushed(), kept);
  commits.work.journal.Note(
      "rewind", fmt::format("{} shows no sign of the last {} commits before the power cut, and the "
                            "application has written since; they are saved in {}",
                            database.path().native(), saved.count, saved.folder.native()));
}

}  // namespace redoubt
