// The end of the archive, and what the writer knows of the rest.
#include "shared/archive/archive_writer.h"

#include <ranges>

#include "shared/base/crash_point.h"
#include "shared/base/outcome.h"

namespace redoubt {

ArchiveWriter::ArchiveWriter(std::shared_ptr<Archive> archive, Store& store, std::shared_ptr<Log> log)
    : archive_(std::move(archive)),
      store_(store),
      log_(std::move(log)),
      epoch_id_(log_->settled().lineage->current().id) {
  Survey();
}

bool ArchiveWriter::Serves(const std::shared_ptr<Log>& log, const LogState& state) const {
  return log == log_ && state.lineage->current().id == epoch_id_;
}

// A node that is restored from the archive must know of every epoch and member.
bool ArchiveWriter::HasNews(const LogState& settled) const {
  if (uploaded_to_ >= std::min(settled.end.lsa, upload_limit_)) return false;
  return settled.commit.lsa > uploaded_to_ || !uploaded_lineage_ ||
         uploaded_lineage_->membership != settled.lineage->membership ||
         uploaded_lineage_->successor != settled.lineage->successor;
}

ArchiveWriter::Standing ArchiveWriter::standing() const {
  const LogState settled = log_->settled();
  const std::lock_guard lock(mutex_);
  Standing standing{.conflict = conflict_,
                    .objects = catalog_.sizes.size(),
                    .bytes = stored_bytes_,
                    .epoch_id = epoch_id_,
                    .claimed_epoch = catalog_.claimed_epoch,
                    .surveyed = surveyed_};
  if (conflict_ != Conflict::kNone || !last_snapshot_) return standing;
  standing.first = first_snapshot_;
  standing.skipped_from = skipped_from_;
  standing.restorable_to = std::min(uploaded_to_, stretch_end_);
  standing.lacks_snapshot = stretch_end_ != Lsa::Max() || last_snapshot_->start < settled.base;
  // Only a snapshot leads past a rebase.
  if (last_snapshot_->start < settled.base)
    standing.restorable_to = std::min(standing.restorable_to, Lsa{settled.base.byte - 1});
  standing.is_current = standing.restorable_to >= settled.commit.lsa && !HasNews(settled);
  return standing;
}

void ArchiveWriter::Reckon(const Lineage& lineage) {
  const std::vector<Stretch> stretches = Trace(catalog_, lineage);
  const auto found =
      std::ranges::find_last_if(stretches, [](const Stretch& each) { return !each.snapshots.empty(); });
  first_snapshot_ = last_snapshot_ = std::nullopt;
  stored_bytes_ = std::ranges::fold_left(catalog_.sizes | std::views::values, std::uint64_t{0}, std::plus());
  if (found.empty()) return;
  first_snapshot_ = found.front().snapshots.front();
  last_snapshot_ = found.front().snapshots.back();
  stretch_end_ = found.size() == 1 ? Lsa::Max() : found.front().to();
}

std::vector<Stretch> ArchiveWriter::Stretches() const {
  const auto lineage = log_->settled().lineage;
  const std::lock_guard lock(mutex_);
  return Trace(catalog_, *lineage);
}

void ArchiveWriter::Survey() {
  std::unique_lock lock(mutex_);
  const Catalog before = catalog_;
  lock.unlock();
  const BootTime start = BootNow();
  Catalog listed = archive_->List();
  archive_->ReloadKeys(listed);
  for (const auto& [snapshot, parts] : before.snapshots) {
    if (!listed.snapshots.contains(snapshot)) to_replace_.insert(snapshot);
  }

  const std::lock_guard one_at_a_time(head_mutex_);
  lock.lock();
  for (const std::string& name : distrusted_) listed.Remove(name);
  for (const auto& [name, bytes] : catalog_.sizes) {
    if (!before.sizes.contains(name)) listed.Add({name, bytes});  // It went up during the listing.
  }
  lock.unlock();
  const LogState flushed = log_->flushed(), settled = log_->settled();
  const Conflict conflict = FindConflict(listed, log_->folder(), flushed);
  const std::vector<Stretch> stretches = Trace(listed, *flushed.lineage);
  lock.lock();
  catalog_ = std::move(listed);
  surveyed_ = start;
  uploaded_to_ = stretches.empty() ? Lsa() : stretches.back().to();
  // What an earlier epoch adds takes nothing from a later one, so its commits so far are still made safe.
  if (std::exchange(conflict_, conflict) != conflict) {
    upload_limit_ = conflict == Conflict::kNone         ? Lsa::Max()
                    : conflict == Conflict::kLaterEpoch ? settled.end.lsa
                                                        : Lsa();
  }
  Reckon(*flushed.lineage);
}

ListedObject ArchiveWriter::UploadPiece(Lsa from, Lsa limit, LogObject& object) {
  const Store::Pin pin = store_.PinLog(from);
  LogReader reader(log_->folder(), from);
  object = {.from = reader.position(), .segment = log_->folder().SegmentOf(from)};
  std::string records;
  for (PackedRecord record; records.size() < kArchivedPieceBytes && reader.Next(limit, record);) {
    records += reader.last_bytes();
    if (record.type() == RecordType::kCommit) object.time = DecodeCommit(Unpack(record)).time;
    if (record.type() == RecordType::kHeartbeat) object.time = DecodeHeartbeat(Unpack(record)).time;
    if (record.type() == RecordType::kSeal) break;
  }
  object.to = reader.position();
  // A rewind closes the log first, so this throws if those may be another epoch's bytes.
  const auto lineage = log_->settled().lineage;
  object.epoch = lineage->Position(object.to.lsa).epoch;
  object.epoch_id = std::ranges::find(lineage->epochs, object.epoch, &Epoch::number)->id;
  return archive_->PutLog(object, *lineage, records);
}

void ArchiveWriter::Record(const ListedObject& stored) {
  const std::lock_guard lock(mutex_);
  distrusted_.erase(stored.name);
  catalog_.Add(stored);
  stored_bytes_ += stored.bytes;
}

void ArchiveWriter::Distrust(const std::string& name) {
  const std::lock_guard lock(mutex_);
  distrusted_.insert(name);
}

bool ArchiveWriter::IsListedUpTo(Lsa lsa) const {
  return std::ranges::any_of(Trace(archive_->List(), *log_->settled().lineage), [&](const Stretch& stretch) {
    return !stretch.snapshots.empty() && stretch.to() >= lsa;
  });
}

bool ArchiveWriter::UploadRange(Lsa from, Lsa to) {
  return !LossIn([&] {
    for (LogObject object; from < to; from = object.to.lsa) Record(UploadPiece(from, to, object));
  });
}

// Log is of no use before a snapshot.
Lsa ArchiveWriter::PlaceToBegin() const {
  const std::vector<Snapshot> snapshots = store_.folder().snapshots().List();
  const Lsa oldest = log_->folder().Segments().at(0);
  return snapshots.empty() ? oldest : log_->folder().SegmentOf(std::max(oldest, snapshots.back().start));
}

std::size_t ArchiveWriter::UploadLog() {
  const LogState settled = log_->settled();
  for (std::size_t count = 0;; ++count) {
    const std::lock_guard one_at_a_time(head_mutex_);
    std::unique_lock lock(mutex_);
    if (!HasNews(settled)) return count;
    const Lsa from = uploaded_to_, limit = std::min(settled.end.lsa, upload_limit_);
    lock.unlock();
    LogObject object;
    ListedObject stored;
    if (const std::optional<Error> loss = LossIn([&] { stored = UploadPiece(from, limit, object); })) {
      const Lsa later = PlaceToBegin();
      if (later <= from) throw Error(*loss);
      if (later >= limit) return count;
      stored = UploadPiece(later, limit, object);
    }
    CrashPoint("archive-log-stored");
    Record(stored);
    lock.lock();
    if (object.from.lsa != from && from != Lsa()) skipped_from_ = from;
    uploaded_to_ = object.to.lsa;
    if (uploaded_to_ == settled.end.lsa) uploaded_lineage_ = settled.lineage;
    if (object.from.lsa != from) Reckon(*settled.lineage);
    lock.unlock();
    store_.Hold(kArchiveHold, object.to.lsa);
  }
}

}  // namespace redoubt
