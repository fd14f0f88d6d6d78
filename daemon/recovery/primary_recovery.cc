#include "daemon/recovery/primary_recovery.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>

#include "applier/redo/rebuild.h"
#include "daemon/database/inspection.h"
#include "shared/base/crash_point.h"
#include "shared/base/logging.h"
#include "shared/snapshot/snapshot.h"

namespace redoubt {
namespace {

Error WrongFile(const Site& site, std::string_view what) {
  const std::string& path = site.options.path.native();
  return {Fault::kRefused, fmt::format("{} {}", path, what),
          fmt::format(
              "to get the logged database back, move it and its -wal and -shm away and run `redoubt restore "
              "{1} {0}`; to go on from a "
              "file put there on purpose, stop the daemon and run `redoubt adopt {0}`",
              path, site.options.data_dir.native())};
}

// The database at one place in its -wal, as if that were a given commit.
class StillDatabase : public LiveDatabase {
 public:
  StillDatabase(WalTail& tail, const Commit& commit) : tail_(tail), commit_(commit) {}

  void ReadRun(std::size_t bytes, PageRun& run) override {
    run.commit = commit_;
    tail_.ReadPages(run.first, bytes, run.images);
  }

 private:
  WalTail& tail_;
  Commit commit_;
};

// The log's last commit: some pages rebuilt into a file, and the others as the database still has them.
class LoggedPages : public PageView {
 public:
  LoggedPages(const Commit& commit, const std::vector<PageNumber>& rebuilt, File& file, PageView& present)
      : commit_(commit), rebuilt_(rebuilt), file_(file), present_(present) {}

  std::uint32_t page_size() const override { return commit_.page_size; }
  PageNumber page_count() const override { return commit_.page_count; }

  PageImage Read(PageNumber page) override {
    if (page <= page_count() && !std::ranges::binary_search(rebuilt_, page)) return present_.Read(page);
    auto image = std::make_shared<std::string>(page_size(), '\0');
    if (page <= page_count()) file_.ReadAt((page - std::uint64_t{1}) * page_size(), *image);
    return image;
  }

 private:
  const Commit& commit_;
  const std::vector<PageNumber>& rebuilt_;
  File& file_;
  PageView& present_;
};

class PrimaryRecovery {
 public:
  PrimaryRecovery(Site& site, Capture& capture)
      : site_(site), database_(*site.database), capture_(capture), last_(capture.logger().last_commit()) {}

  WalTail Run() {
    capture_.logger().AbortUnfinished();
    const bool same_size = last_.page_size == database_.page_size();
    if (same_size) {
      if (auto tail = Resume({last_.wal_salts, last_.wal_frame, last_.page_count})) return std::move(*tail);
    }
    WalTail head(database_);
    capture_.MendWalBehind(head);
    const bool mergeable = same_size && last_.lsa != Lsa();
    PageChecksums present;
    const std::uint64_t checksum = ChecksumAt(head, mergeable ? &present : nullptr);
    if (same_size && head.position().page_count == last_.page_count && checksum == last_.checksum)
      return head;

    // A WAL that began after this node's own last commit holds only commits that the log lacks.
    const bool own = last_.epoch == site_.Self().lineage().current().number;
    if (same_size && own && head.position().salts != last_.wal_salts && head.position().frame != 0) {
      if (auto tail = Resume({head.position().salts, 0, last_.page_count})) return std::move(*tail);
    }

    if (last_.lsa == Lsa()) {
      Rebase(head, checksum);
    } else if (site_.store.control().file != database_.identity()) {
      throw WrongFile(site_, "is not the file that the log describes, and its content differs");
    } else if (const std::string obstacle =
                   same_size ? MergeMending(head, present) : "the page size has changed";
               !obstacle.empty()) {
      Rebase(head, checksum);
      site_.journal.Note("gap",
                         fmt::format("started from a new snapshot, and followers reseed: {}", obstacle));
    }
    return head;
  }

 private:
  std::uint64_t ChecksumAt(WalTail& tail, PageChecksums* each_page = nullptr) {
    constexpr std::string_view kWhat = "comparing the database with the log";
    const LogFolder log = site_.store.folder().log();
    StillDatabase still(tail, {.page_size = database_.page_size(), .page_count = tail.position().page_count});
    return each_page != nullptr ? ScanEachPage(still, log, kWhat, site_.progress(), *each_page).checksum
                                : ScanDatabase(still, log, kWhat, site_.progress(), {}).checksum;
  }

  // A checkpoint may have overwritten the old images while the frames survive, which only a checksum shows.
  std::optional<WalTail> Resume(const WalPosition& position) {
    std::optional<WalTail> tail = WalTail::At(database_, position);
    if (tail && ChecksumAt(*tail) != last_.checksum) tail.reset();
    return tail;
  }

  // Both return why not, if the old images cannot be had.
  std::string MergeMending(WalTail& head, const PageChecksums& present) {
    std::string obstacle = Merge(head, present);
    if (obstacle.empty()) return obstacle;
    const LogPoint flushed = site_.store.RequireLog()->flushed().end;
    const auto damaged = FindDamagedSegments(site_.store.folder().log(), flushed.lsa, site_.progress());
    return MendLog(site_, damaged, flushed).size() < damaged.size() ? Merge(head, present) : obstacle;
  }

  std::string Merge(WalTail& head, const PageChecksums& present) {
    const DataFolder& folder = site_.store.folder();
    capture_.FlushLog();
    PendingFile scratch(*folder.fs, site_.store.NewScratchPath("merge"));
    std::vector<PageNumber> differing;
    try {
      folder.WithSnapshotFor(last_, [&](const Snapshot& snapshot) {
        differing =
            DifferingPages(ExpectedChecksums(snapshot, folder.log(), last_, site_.progress()), present);
      });
      Rebuild(folder, last_, scratch.file(),
              {site_.options.redo_workers, site_.progress(),
               [&](PageNumber page) { return std::ranges::binary_search(differing, page); }});
    } catch (const Error& error) {
      if (error.fault() != Fault::kDamaged && error.fault() != Fault::kNotKept) throw;
      return error.what();
    }

    const std::unique_ptr<PageView> after = head.Pages();
    LoggedPages before(last_, differing, scratch.file(), *after);
    Transition transition{before, *after, differing, head.position()};
    std::erase_if(transition.pages,
                  [&](PageNumber page) { return page > std::min(last_.page_count, after->page_count()); });
    AddResizedPages(transition);
    CrashPoint("merge-prepared");
    capture_.logger().LogTransaction(transition, CommitKind::kMerged, site_.progress());
    capture_.FlushLog();
    CrashPoint("merge-logged");
    site_.journal.Note("gap", fmt::format("merged what was written since {} into one commit of {} pages",
                                          FormatTime(last_.time), transition.pages.size()));
    return {};
  }

  // Only a snapshot leads to this commit, so one is taken before any other can follow.
  void Rebase(WalTail& head, std::uint64_t checksum) {
    capture_.logger().LogRebase(database_.page_size(), head.position(), checksum);
    capture_.FlushLog();
    CrashPoint("rebased");
    StillDatabase still(head, capture_.logger().last_commit());
    const Snapshot snapshot =
        TakeSnapshot(still, site_.store.folder().snapshots(), *site_.store.RequireLog(), site_.progress());
    site_.journal.Note("snapshot", fmt::format("took a snapshot at {}", ToString(snapshot.end.position())));
  }

  Site& site_;
  DatabaseFile& database_;
  Capture& capture_;
  const Commit last_;
};

}  // namespace

DatabaseFile& OpenPrimaryDatabase(Site& site) {
  if (site.database) return *site.database;
  if (!IdentifyFile(site.options.path)) throw WrongFile(site, "is missing");
  try {
    site.OpenDatabase();
  } catch (const Error& error) {
    if (error.fault() != Fault::kDamaged) throw;
    throw WrongFile(site, fmt::format("cannot be read ({})", error.what()));
  }
  if (site.database->switched_to_wal())
    Say(Level::kInfo, site.options.name, "switched the database to WAL mode");
  return *site.database;
}

WalTail RecoverPrimary(Site& site, Capture& capture) {
  DatabaseFile& database = *site.database;
  const std::optional<Commit> shown = std::exchange(site.shown, std::nullopt);
  const bool just_promoted = shown && shown->lsa == capture.logger().last_commit().lsa;
  WalTail tail = just_promoted ? WalTail(database) : PrimaryRecovery(site, capture).Run();

  struct stat info {};
  if (::fstat(database.file().fd(), &info) != 0) throw SystemError("examine", database.path().native());
  site.store.UpdateControl([&](Control& control) {
    control.file = database.identity();
    control.file_mode = info.st_mode & 0777;
  });
  return tail;
}

bool FileStillMatchesLog(Site& site, Capture& capture) noexcept {
  try {
    site.database->CheckStillInPlace();
    WalTail* const tail = capture.Halt();
    if (tail == nullptr) return false;
    StillDatabase still(*tail, capture.logger().last_commit());
    return ScanDatabase(still, site.store.folder().log(), "", IgnoreProgress, {}).matches_log();
  } catch (const std::exception&) {
    return false;
  }
}

void DistrustDatabaseFile(Site& site) noexcept {
  try {
    site.store.UpdateControl([](Control& control) { control.file = {}; });
  } catch (const std::exception& error) {
    Say(Level::kError, site.options.name, error.what());
  }
}

}  // namespace redoubt
