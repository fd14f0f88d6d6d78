#include "shared/upkeep/upkeep.h"

#include <fmt/format.h>

#include <thread>

#include "shared/base/logging.h"
#include "shared/base/poll.h"
#include "shared/log/log_queries.h"
#include "shared/upkeep/inspection.h"
#include "shared/upkeep/window.h"

namespace redoubt {

Upkeep::Upkeep(const Context& context, LiveDatabase& database, std::shared_ptr<Log> log,
               std::function<Commit()> shown, File* standby_wal, Callback seal)
    : context_(context),
      database_(database),
      log_(std::move(log)),
      shown_(std::move(shown)),
      standby_wal_(standby_wal),
      seal_(std::move(seal)),
      policy_(RetentionOf(work_.options)),
      unrecorded_(work_.store.PinLog({})),
      snapshots_(
          Lane::kUpkeep,
          [this] {
            RecordTables();
            TakeSnapshotIfDue();
          },
          context.fail),
      inspections_(
          Lane::kUpkeep, [this] { InspectIfDue(); }, context.fail),
      chores_([this] { DoChores(); }, context.fail),
      flushes_(log_->OnFlush(chores_.WakerAfter(1s))),
      growth_(work_.disk.OnAlert(chores_.Waker())),
      alarms_(context.suspicions.OnRaise(inspections_.Waker())) {
  snapshots_.Wake();
  inspections_.Wake();
  work_.disk.AlertAfter(kMiB);
  // A node whose window is short must not seem healthy at first.
  chores_.WakeAfter(work_.store.ages().shortening().cause == Shortening::kNone ? 1s : 0s);
}

void Upkeep::Quiet() {
  const bool was_quiet = quiet_.exchange(true);
  chores_.Stop();
  inspections_.Stop();
  snapshots_.Stop();
  if (!was_quiet) work_.store.ages().Save();
}

Progress Upkeep::Interruptible(Progress progress) const {
  return
      [this, progress = std::move(progress)](std::string_view what, std::uint64_t done, std::uint64_t total) {
        if (quiet_) throw Error(Fault::kCancelled, "the role is ending");
        progress(what, done, total);
      };
}

void Upkeep::DoChores() {
  const Commit shown = shown_();
  if (standby_wal_ != nullptr && work_.store.control().applied != shown.lsa) standby_wal_->Sync();
  work_.store.NoteApplied(shown.lsa);
  const RetentionPlan plan = KeepWindow(work_, context_.neighbours.followers(), shown.lsa);
  room_ = plan.room;
  // A fast writer must not cross the floor between two chores.
  work_.disk.AlertAfter(std::max(std::min(plan.room / 8, plan.headroom / 4), kMiB / 2));
  snapshots_.Wake();
  const bool unsettled = shown.lsa < log_->flushed().commit.lsa || plan.shortened_by != Shortening::kNone;
  const bool watchful = plan.short_of_space || work_.store.ages().shortening().cause == Shortening::kSpace;
  chores_.WakeAfter(unsettled ? 1s : std::clamp<Duration>(policy_.window / 10, 1s, watchful ? 5s : 1min));
}

SnapshotNeed Upkeep::AskForSnapshot(const Commit& shown) {
  SnapshotFacts facts{.shown = shown, .base = log_->flushed().base, .room = room_};
  const std::vector<Snapshot> all = work_.store.folder().snapshots().List();
  const std::vector<Lsa> segments = log_->folder().Segments();
  // One whose log has been deleted restores nothing.
  if (!all.empty() && !segments.empty() && all.back().start >= segments.front())
    facts.newest = {all.back(), work_.store.ages().Of(all.back().end.lsa)};
  if (seal_ && unsealed_changes_.first != shown.lsa) {
    unsealed_changes_ = {shown.lsa, true};
    try {
      unsealed_changes_.second = SegmentHasChanges(log_->folder(), shown.lsa);
    } catch (const Error&) {
      // Inspections report damage, and a damaged segment is best sealed.
    }
  }
  facts.unsealed_changes = unsealed_changes_.second;
  const SnapshotNeed need = NeedForSnapshot(policy_, facts);
  return need == SnapshotNeed::kNone && snapshot_wanted_ ? SnapshotNeed::kPlain : need;
}

// It runs at the start and after each snapshot, so that no log goes before its migrations are noted.
void Upkeep::RecordTables() {
  const Store::Pin pin = std::move(unrecorded_);
  const std::vector<Snapshot> snapshots = work_.store.folder().snapshots().List();
  if (snapshots.empty() || snapshots.back().end.lsa == tables_recorded_ ||
      snapshots.back().end.lsa > log_->settled().end.lsa)
    return;
  tables_recorded_ = snapshots.back().end.lsa;
  try {
    context_.record_tables(log_, snapshots.back().end, Interruptible(IgnoreProgress));
  } catch (const Error& error) {
    // The next snapshot makes up for it, with one step for all that happened between.
    if (!quiet_)
      Say(Level::kWarning, work_.options.name,
          fmt::format("the history of tables was not noted: {}", error.what()));
  }
}

void Upkeep::TakeSnapshotIfDue() {
  if (Now() < next_snapshot_try_) return;
  const SnapshotFolder folder = work_.store.folder().snapshots();
  const Commit shown = shown_();
  if (shown.lsa < log_->flushed().base) return;  // This copy is about to be replaced.
  const SnapshotNeed need = AskForSnapshot(shown);
  if (need == SnapshotNeed::kNone) return work_.journal.SetProblem("snapshot", "");

  const Instant start = Now();
  try {
    const Store::Pin pin = work_.store.PinLog(shown.lsa);
    RequireRoomForSnapshot(work_);
    if (need == SnapshotNeed::kSealFirst) seal_();
    // It may not have been free to seal.
    if (need == SnapshotNeed::kSealFirst && !snapshot_wanted_ &&
        folder.fs->Exists(folder.PathFor(shown_().lsa)))
      return;
    snapshot_wanted_ = false;
    // Until there is a new snapshot, retention leaves the log since the last.
    const Store::Pin since_last =
        work_.store.PinLog(tables_recorded_ == Lsa() ? shown.lsa : tables_recorded_);
    const Snapshot snapshot = TakeSnapshot(database_, folder, *log_, Interruptible(work_.progress()));
    RecordTables();
    work_.journal.SetProblem("snapshot", "");
    work_.journal.Note("snapshot", fmt::format("took a snapshot at {}", ToString(snapshot.end.position())));
    chores_.Wake();
  } catch (const Error& error) {
    if (error.fault() == Fault::kCancelled || quiet_) return;
    if (error.fault() == Fault::kDamaged) context_.suspicions.Raise();
    work_.journal.SetProblem(
        "snapshot", fmt::format("no snapshot can be taken, so the log is growing: {}", error.what()));
    snapshot_wanted_ = true;
    next_snapshot_try_ = Now() + 1s + 10 * (Now() - start);
    chores_.WakeAfter(next_snapshot_try_ - Now());
  }
}

Progress Upkeep::Slowly() {
  return Interruptible([this, since = Now()](std::string_view, std::uint64_t, std::uint64_t) mutable {
    const Duration worked = Now() - since;
    if (worked < 2ms) return;
    const auto hurried = [&] { return quiet_ || suspicious_ || context_.suspicions.raised(); };
    PollUntil(std::min<Duration>(9 * worked, 1s), hurried);
    since = Now();
  });
}

void Upkeep::InspectIfDue() {
  // A follower that keeps meeting the same damage must not keep the disk busy.
  const Instant due = std::max(context_.suspicions.due(),
                               last_inspection_ + std::min<Duration>(work_.options.verify_every, 2s));
  if (Now() < due) return inspections_.WakeAfter(due - Now());
  suspicious_ = context_.suspicions.BeginInspection();

  Findings findings;
  try {
    findings = Inspect(work_, context_.suspicions, database_, Slowly());
    findings.segments = MendLog(work_, context_.neighbours, findings.segments, findings.flushed);
  } catch (const Error& error) {
    if (error.fault() == Fault::kCancelled || quiet_) return;
    throw;
  }
  // A standby's recovery keeps the file aside and builds another, and a primary's refuses it.
  if (!findings.database.empty()) throw Error(Fault::kDamaged, findings.database);

  FileSystem& fs = work_.store.fs();
  for (const DamagedSnapshot& snapshot : findings.snapshots) {
    const Path kept = NewDatedFolder(fs, work_.store.folder().history());
    fs.MakeFolder(kept);
    fs.Rename(snapshot.path, kept / snapshot.path.filename());
    work_.journal.Note(
        "repair", fmt::format("{}; it is moved to {}, and another is taken", snapshot.error, kept.native()));
    snapshot_wanted_ = true;
  }

  std::string problem;
  if (!findings.segments.empty()) {
    const DamagedSegment& newest = findings.segments.front();
    const std::vector<Snapshot> snapshots = work_.store.folder().snapshots().List();
    if (snapshots.empty() || snapshots.back().start < std::min(newest.end, shown_().lsa))
      snapshot_wanted_ = true;
    // A seed starts with the whole segment that its snapshot is in.
    if (newest.end == findings.flushed.lsa && seal_) {
      seal_();
      snapshot_wanted_ = true;
    }
    problem = newest.error +
              "; no peer has that part, so the moments from there to the next snapshot cannot be restored";
    context_.suspicions.DueWithin(10min);
  }
  work_.journal.SetProblem("damage", problem);
  snapshots_.Wake();
  last_inspection_ = Now();
  inspections_.Wake();
}

}  // namespace redoubt
