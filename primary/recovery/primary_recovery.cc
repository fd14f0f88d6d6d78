#include "primary/recovery/primary_recovery.h"

#include <fmt/format.h>

#include <algorithm>

#include "applier/redo/rebuild.h"
#include "primary/recovery/gap_review.h"
#include "primary/recovery/orphaned_wal.h"
#include "primary/recovery/power_cut.h"
#include "primary/recovery/primary_file.h"
#include "primary/recovery/still_database.h"
#include "shared/base/crash_point.h"
#include "shared/base/outcome.h"
#include "shared/fs/access.h"
#include "shared/log/transaction_reader.h"
#include "shared/store/resting_checksums.h"
#include "shared/upkeep/inspection.h"

namespace redoubt {
namespace {

// A logged commit: the pages that differ are rebuilt into a scratch file, and the database still has the
// others.
class LoggedPages : public PageView {
 public:
  // Throws Fault::kDamaged or Fault::kNotKept if the log cannot give them.
  LoggedPages(const Workspace& work, const Commit& commit, PageView& present, const PageChecksums& checksums)
      : commit_(commit), present_(present), scratch_(work.store.fs(), work.store.NewScratchPath("merge")) {
    const DataFolder& folder = work.store.folder();
    folder.WithSnapshotFor(commit, [&](const Snapshot& snapshot) {
      differing_ =
          DifferingPages(ExpectedChecksums(snapshot, folder.log(), commit, work.progress()), checksums);
    });
    Rebuild(folder, commit, scratch_.file(),
            {work.options.redo_workers, work.progress(), [&](PageNumber page) { return Differs(page); }});
  }

  std::uint32_t page_size() const override { return commit_.page_size; }
  PageNumber page_count() const override { return commit_.page_count; }
  const std::vector<PageNumber>& differing() const { return differing_; }

  PageImage Read(PageNumber page) override {
    if (page <= page_count() && !Differs(page)) return present_.Read(page);
    auto image = std::make_shared<std::string>(page_size(), '\0');
    if (page <= page_count()) scratch_.file().ReadAt((page - std::uint64_t{1}) * page_size(), *image);
    return image;
  }

 private:
  bool Differs(PageNumber page) const { return std::ranges::binary_search(differing_, page); }

  const Commit commit_;
  PageView& present_;
  PendingFile scratch_;
  std::vector<PageNumber> differing_;
};

// The latest epochs, as far back as this node has led them one after the other.
std::vector<Epoch> OwnEpochs(const Store& store) {
  const std::vector<Epoch> all = store.Summarize().log.lineage->epochs;
  return {all.rbegin(), std::ranges::find_if(all.rbegin(), all.rend(), [&](const Epoch& epoch) {
            return epoch.primary != all.back().primary;
          })};
}

std::optional<Witness> LatestWitness(const Workspace& work) {
  for (const Epoch& epoch : OwnEpochs(work.store)) {
    if (std::optional<Witness> witness = work.trust().ReadWitness(epoch.id)) return witness;
  }
  return std::nullopt;
}

class PrimaryRecovery {
 public:
  PrimaryRecovery(const Workspace& work, Neighbours& neighbours, PrimaryFile& file, Capture& capture,
                  PageChecksums resting, bool superseded)
      : work_(work),
        neighbours_(neighbours),
        file_(file),
        database_(file.database()),
        capture_(capture),
        last_(capture.logger().last_commit()),
        own_(last_.epoch >= OwnEpochs(work.store).back().number),
        witness_(LatestWitness(work)),
        power_was_cut_(work.store.control().unsure_after != Lsa() ||
                       (witness_ && witness_->boot != ThisBoot() && !witness_->stopped_cleanly)),
        adopted_(work.trust().AdoptionOf(database_.identity())),
        resting_(std::move(resting)),
        superseded_(superseded) {}

  WalTail Run() {
    capture_.logger().AbortUnfinished();
    const std::optional<std::string> damage = work_.trust().damage();
    const bool same_size = last_.page_size == database_.page_size();
    if (same_size && !damage) {
      if (auto tail = Resume({last_.wal_salts, last_.wal_frame, last_.page_count})) return std::move(*tail);
    }
    WalTail head(database_);
    capture_.MendWalBehind(head);
    present_ = ChecksumsOf(head);
    head.CheckAgainst(present_);
    const WalPosition& at = head.position();
    if (same_size && at.page_count == last_.page_count && DatabaseChecksum(present_) == last_.checksum)
      return head;
    if (last_.lsa == Lsa()) return Rebase(std::move(head));
    if (damage) throw Refuse(*damage);
    if (const Commit sure = LastCommitThatSurelySurvives();
        sure.lsa != last_.lsa && !adopted_ && work_.store.control().file == database_.identity() &&
        RedoLostCommits({work_, sure, last_}, database_, head, DatabaseChecksum(present_)))
      return Run();

    // A WAL that began after this node's own last commit holds only commits that the log lacks.
    if (same_size && own_ && at.salts != last_.wal_salts && at.frame != 0) {
      if (auto tail = Resume({at.salts, 0, last_.page_count})) {
        const auto before = tail->Pages(), after = head.Pages();
        Gap gap = DescribeGap(last_, head, *after);
        gap.logged = before.get();
        Judge(gap);
        return std::move(*tail);
      }
    }
    if (!adopted_ && work_.store.control().file != database_.identity())
      throw Refuse(Named("is not the file that the log describes, and its content differs"));
    const std::string obstacle = Merge(head);
    if (obstacle.empty()) return head;
    head = Rebase(std::move(head));
    work_.journal.Note("gap", fmt::format("started from a new snapshot, and followers reseed: {}", obstacle));
    return head;
  }

 private:
  std::string Named(const std::string& clause) const { return work_.options.path.native() + " " + clause; }

  PageChecksums ChecksumsOf(WalTail& tail) const {
    return resting_.empty() ? ChecksumsAt(tail, database_.page_size(), work_.progress())
                            : tail.ChecksumsOver(resting_);
  }

  Error Refuse(const std::string& finding) {
    if (OwnerOfWal(database_, work_.store.folder(), work_.store.control(), last_, work_.progress()) ==
        WalOwner::kFormerFile)
      database_.NoteOrphanedWal();
    return file_.Refuse(finding);
  }

  // A checkpoint may have overwritten the old images while the frames survive, which only a checksum shows.
  std::optional<WalTail> Resume(const WalPosition& position) {
    std::optional<WalTail> tail = WalTail::At(database_, position);
    if (!tail) return tail;
    PageChecksums checksums = ChecksumsOf(*tail);
    old_images_differ_ = DatabaseChecksum(checksums) != last_.checksum;
    if (old_images_differ_) return std::nullopt;
    tail->CheckAgainst(std::move(checksums));
    return tail;
  }

  // A power cut may take a file's time back, and the frames of commits that were logged but never flushed.
  bool FileWasNotWritten() {
    return witness_ && !power_was_cut_ && witness_->database == database_.file().Stamp();
  }

  Commit LastCommitThatSurelySurvives() const {
    const Control control = work_.store.control();
    if (!power_was_cut_ || control.log_state.empty()) return last_;
    const Lsa flushed =
        control.unsure_after != Lsa() ? control.unsure_after : DecodeLogState(control.log_state).commit.lsa;
    const Lsa sure = std::max(flushed, work_.store.Summarize().log.base);
    return sure >= last_.lsa ? last_ : CommitAt(work_.store.folder().log(), sure).value_or(last_);
  }

  Gap DescribeGap(const Commit& since, const WalTail& head, PageView& present) {
    const WalPosition& at = head.position();
    Gap gap{.folder = work_.store.folder(), .last = since, .present = present, .last_frame = at.frame};
    if (witness_ && !power_was_cut_) gap.counters = witness_->counters;
    gap.left_wal_mode = database_.switched_to_wal();
    gap.file_is_unchanged = !resting_.empty();
    gap.was_at_rest = !witness_ || witness_->database;
    database_.index().MapFrames(at.frame, gap.frames);
    if (database_.ReadHeader().salts != at.salts) {  // It was spent, and has restarted meanwhile.
      gap.frames.Clear();
      return gap;
    }
    const bool same_wal = since.wal_frame != 0 && at.salts == since.wal_salts;
    if (same_wal) gap.logged_frame = since.wal_frame;
    if (at.frame != 0 && at.salts != since.wal_salts && at.salts != last_.wal_salts)
      gap.new_wal_salts = at.salts;
    gap.wal_holds_all = same_wal || FileWasNotWritten() ||
                        (witness_ && !power_was_cut_ && witness_->empty_wal == database_.wal().Stamp());
    return gap;
  }

  void Judge(const Gap& gap) {
    if (adopted_ && adopted_->checksum == DatabaseChecksum(present_)) return;
    std::string objection = ReviewGap(adopted_ ? Gap{.folder = gap.folder,
                                                     .present = gap.present,
                                                     .counters = adopted_->counters,
                                                     .was_malformed = adopted_->malformed}
                                               : gap,
                                      work_.progress());
    if (objection.empty() && !adopted_ && old_images_differ_ && FileWasNotWritten())
      objection = "differs from its log, though no checkpoint has written it since";
    if (objection.empty()) return;
    file_.Distrust(Named(objection));
    throw Refuse(Named(objection));
  }

  // Says why not in `obstacle`, if the old images cannot be had.
  std::unique_ptr<LoggedPages> RebuildLogged(const Commit& commit, PageView& present, std::string& obstacle) {
    for (bool mended = false;; mended = true) {
      std::unique_ptr<LoggedPages> pages;
      const std::optional<Error> loss =
          LossIn([&] { pages = std::make_unique<LoggedPages>(work_, commit, present, present_); });
      if (!loss) return pages;
      obstacle = loss->what();
      const LogPoint flushed = work_.store.RequireLog()->flushed().end;
      const auto damaged = FindDamagedSegments(work_.store.folder().log(), flushed.lsa, work_.progress());
      if (mended || MendLog(work_, neighbours_, damaged, flushed).size() == damaged.size()) return nullptr;
    }
  }

  // Returns why not, if only a new snapshot can follow the file.
  std::string Merge(WalTail& head) {
    capture_.FlushLog();
    const std::unique_ptr<PageView> after = head.Pages();
    std::string obstacle = "the page size has changed";
    const auto rebuild = [&](const Commit& commit) {
      return commit.page_size == database_.page_size() ? RebuildLogged(commit, *after, obstacle) : nullptr;
    };
    const Commit sure = LastCommitThatSurelySurvives();
    std::unique_ptr<LoggedPages> before = rebuild(sure);
    Gap gap = DescribeGap(sure, head, *after);
    gap.logged = before.get();
    gap.checksums = &present_;
    if (before) gap.differing = before->differing();
    if (DatabaseChecksum(present_) != sure.checksum || sure.lsa == last_.lsa) Judge(gap);

    if (sure.lsa != last_.lsa) {
      const Commit kept = LastCommitKept({work_, sure, last_}, database_, present_);
      if (kept.checksum != last_.checksum) {
        // The merge would undo them, and its saved SQL would do the same to the new primary.
        if (superseded_) throw file_.Refuse(Named("was written after a power cut, and may lack commits"));
        SaveLostCommits(work_, kept);
      }
      before = rebuild(last_);
    }
    if (!before) return obstacle;
    Transition transition{*before, *after, before->differing(), head.position()};
    std::erase_if(transition.pages,
                  [&](PageNumber page) { return page > std::min(last_.page_count, after->page_count()); });
    AddResizedPages(transition);
    CrashPoint("merge-prepared");
    capture_.logger().LogTransaction(transition, CommitKind::kMerged, work_.progress());
    capture_.FlushLog();
    CrashPoint("merge-logged");
    work_.journal.Note("gap", fmt::format("merged what was written since {} into one commit of {} pages",
                                          FormatTime(last_.time), transition.pages.size()));
    return {};
  }

  // Only a snapshot leads to this commit, so one is taken before any other can follow.
  WalTail Rebase(WalTail head) {
    capture_.logger().LogRebase(database_.page_size(), head.position(), DatabaseChecksum(present_));
    capture_.FlushLog();
    CrashPoint("rebased");
    StillDatabase still(head, capture_.logger().last_commit());
    const Snapshot snapshot =
        TakeSnapshot(still, work_.store.folder().snapshots(), *work_.store.RequireLog(), work_.progress());
    work_.journal.Note("snapshot", fmt::format("took a snapshot at {}", ToString(snapshot.end.position())));
    return head;
  }

  const Workspace& work_;
  Neighbours& neighbours_;
  PrimaryFile& file_;
  DatabaseFile& database_;
  Capture& capture_;
  const Commit last_;
  const bool own_;
  const std::optional<Witness> witness_;
  const bool power_was_cut_;
  const std::optional<Adoption> adopted_;
  const PageChecksums resting_;
  const bool superseded_;
  PageChecksums present_;
  bool old_images_differ_ = false;
};

WalTail FindPlace(const Upkeep::Context& context, PrimaryFile& file, Capture& capture, bool superseded) {
  const Workspace& work = context.work;
  const std::optional<Commit> shown = std::exchange(file.held().shown, std::nullopt);
  PageChecksums checksums = std::exchange(file.held().checksums, {});
  const Commit& last = capture.logger().last_commit();
  const bool touched = file.database().writes().TakeSuspicion();
  if (shown && shown->lsa == last.lsa && AreChecksumsOf(last, checksums) && !touched) {  // Just promoted.
    WalTail tail(file.database());
    tail.CheckAgainst(std::move(checksums));
    return tail;
  }
  checksums = TakeRestingChecksums(work.store.folder(), file.database().file());
  if (work.trust().damage()) checksums = {};
  if (!checksums.empty()) context.suspicions.DueWithin(kInspectionAfterRest);
  try {
    return PrimaryRecovery(work, context.neighbours, file, capture, std::move(checksums), superseded).Run();
  } catch (const DamagedFile& damage) {
    work.trust().NoteDamage(damage.finding());
    throw;
  }
}

}  // namespace

WalTail RecoverPrimary(const Upkeep::Context& context, PrimaryFile& file, Capture& capture, bool superseded) {
  const Workspace& work = context.work;
  WalTail tail = FindPlace(context, file, capture, superseded);
  work.store.NoteFile(file.database().identity(), AccessOf(work.options.path).mode);
  work.trust().Settle();
  return tail;
}

}  // namespace redoubt
