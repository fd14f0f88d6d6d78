#include "daemon/database/upkeep.h"

#include <fmt/format.h>

#include <thread>

#include "daemon/database/inspection.h"
#include "shared/base/logging.h"
#include "shared/base/poll.h"

namespace redoubt {

Upkeep::Upkeep(Site& site, LiveDatabase& database, std::shared_ptr<Log> log, std::function<Commit()> shown,
               File* standby_wal)
    : site_(site),
      database_(database),
      log_(std::move(log)),
      shown_(std::move(shown)),
      standby_wal_(standby_wal),
      policy_{site.options.retain, site.options.max_log_size, site.options.segment_size},
      snapshots_([this] { TakeSnapshotIfDue(); }, site.FailureHandler()),
      inspections_([this] { InspectIfDue(); }, site.FailureHandler()),
      chores_([this] { DoChores(); }, site.FailureHandler()),
      flushes_(log_->OnFlush(chores_.WakerAfter(1s))),
      suspicions_(site.damage_found.Subscribe([&next = site.next_inspection, wake = inspections_.Waker()] {
        next = Instant::min();
        wake();
      })) {
  snapshots_.Wake();
  inspections_.Wake();
  chores_.WakeAfter(1s);
}

void Upkeep::Quiet() {
  quiet_ = true;
  chores_.Stop();
  inspections_.Stop();
  snapshots_.Stop();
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
  if (standby_wal_ != nullptr && site_.store.control().applied != shown.lsa) standby_wal_->Sync();
  site_.store.Checkpoint([&](Control& control) { control.applied = shown.lsa; });
  for (const std::string& name : ApplyRetention(site_.store, policy_, shown.lsa)) {
    site_.journal.Note(
        "dropped", fmt::format("the log has passed --max-log-size, so it is no longer kept for {}", name));
  }
  if (Now() >= next_expiry_) ExpireHistory();
  snapshots_.Wake();
  chores_.WakeAfter(shown.lsa < log_->flushed().commit.lsa ? 1s : 1min);
}

void Upkeep::ExpireHistory() {
  next_expiry_ = Now() + std::min<Duration>(policy_.window, 10min);
  FileSystem& fs = site_.store.fs();
  const Path history = site_.store.folder().history();
  const std::string oldest_kept = FolderNameFor(WallNow() - policy_.window);
  for (const std::string& name : fs.List(history)) {
    const Path log = DataFolder{&fs, history / name}.log().path;
    if (name < oldest_kept && (!fs.Exists(log) || fs.TryLock(log, LockMode::kExclusive)))
      fs.Remove(history / name);
  }
}

void Upkeep::TakeSnapshotIfDue() {
  if (Now() < next_snapshot_try_) return;
  const SnapshotFolder folder = site_.store.folder().snapshots();
  const Commit shown = shown_();
  const Lsa base = log_->flushed().base;
  if (shown.lsa < base) return;  // This copy is about to be replaced.
  if (!snapshot_wanted_ && !SnapshotIsDue(policy_, folder.List(), shown, base, WallNow())) return;

  const Instant start = Now();
  try {
    const Store::Pin pin = site_.store.PinLog(shown.lsa);
    snapshot_wanted_ = false;
    const Snapshot snapshot = TakeSnapshot(database_, folder, *log_, Interruptible(site_.progress()));
    site_.journal.SetProblem("snapshot", "");
    site_.journal.Note("snapshot", fmt::format("took a snapshot at {}", ToString(snapshot.end.position())));
    chores_.Wake();
  } catch (const Error& error) {
    if (error.fault() == Fault::kCancelled || quiet_) return;
    if (error.fault() == Fault::kDamaged) site_.damage_found.Notify();
    site_.journal.SetProblem(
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
    const auto hurried = [&] {
      return quiet_ || suspicious_ || site_.next_inspection.load() == Instant::min();
    };
    PollUntil(std::min<Duration>(9 * worked, 1s), hurried);
    since = Now();
  });
}

void Upkeep::InspectIfDue() {
  // A follower that keeps meeting the same damage must not keep the disk busy.
  const Instant due = std::max(site_.next_inspection.load(),
                               last_inspection_ + std::min<Duration>(site_.options.verify_every, 2s));
  if (Now() < due) return inspections_.WakeAfter(due - Now());
  suspicious_ = site_.next_inspection.exchange(Now() + site_.options.verify_every) == Instant::min();

  Findings findings;
  try {
    findings = Inspect(site_, database_, Slowly());
    findings.segments = MendLog(site_, findings.segments, findings.flushed);
  } catch (const Error& error) {
    if (error.fault() == Fault::kCancelled || quiet_) return;
    throw;
  }
  // Its recovery keeps the file aside, and builds another.
  if (!findings.database.empty() && standby_wal_ != nullptr) throw Error(Fault::kDamaged, findings.database);

  FileSystem& fs = site_.store.fs();
  for (const DamagedSnapshot& snapshot : findings.snapshots) {
    const Path kept = NewDatedFolder(fs, site_.store.folder().history());
    fs.MakeFolder(kept);
    fs.Rename(snapshot.path, kept / snapshot.path.filename());
    site_.journal.Note(
        "repair", fmt::format("{}; it is moved to {}, and another is taken", snapshot.error, kept.native()));
    snapshot_wanted_ = true;
  }

  std::string problem;
  if (!findings.segments.empty()) {
    const DamagedSegment& newest = findings.segments.front();
    const std::vector<Snapshot> snapshots = site_.store.folder().snapshots().List();
    if (snapshots.empty() || snapshots.back().start < std::min(newest.end, shown_().lsa))
      snapshot_wanted_ = true;
    problem = newest.error +
              "; no peer has that part, so the moments from there to the next snapshot cannot be restored";
    site_.next_inspection = std::min(site_.next_inspection.load(), Now() + 10min);
  }
  if (!findings.database.empty()) {
    problem = findings.database + "; promote a standby, or stop the application and use `redoubt restore`";
  }
  site_.journal.SetProblem("damage", problem);
  snapshots_.Wake();
  last_inspection_ = Now();
  inspections_.Wake();
}

}  // namespace redoubt
