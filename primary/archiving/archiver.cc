#include "primary/archiving/archiver.h"

#include <absl/cleanup/cleanup.h>

#include "shared/archive/plans.h"
#include "shared/base/compression.h"
#include "shared/base/logging.h"
#include "shared/base/outcome.h"
#include "shared/base/poll.h"
#include "shared/base/printed_command.h"

namespace redoubt {
namespace {

constexpr Duration kIdleSurvey = 1h, kBusySurvey = 5min, kPingEvery = 1min, kUploadStall = 5s;
// A service manager allows 90 s for the whole stop.
constexpr Duration kFinishingMax = 60s, kFinishingStall = 15s;

ArchivePlace ChoosePlace(Bucket& bucket, const ArchiveOptions& options, const ArchivePlace& own) {
  // The namesakes come first, so that this database's own first object cannot pass for one.
  const bool has_namesakes = !ListPlaces(bucket, own.database).empty();
  if (const std::optional<ArchivePlace> place = FindPlace(bucket, own)) return *place;
  if (!has_namesakes) return own;
  throw Error(
      Fault::kRefused,
      fmt::format("{} holds another database that is called {}", options.bucket.url, Mention(own.database)),
      "give this one a new --archive; if it was meant to be that one, stop the daemon and move the file "
      "and its data directory away, and the next start restores it");
}

}  // namespace

void CheckArchiveFiles(const ArchiveOptions& options) {
  if (!options.in_use()) return;
  const EncryptionKeys keys(options.key);
  OpenBucket(options.bucket, nullptr);
}

void Archiver::Attempts::Succeeded() {
  failure.Exchange("");
  pause = {};
}

void Archiver::Attempts::Failed(std::string text, Duration least, Duration most) {
  failure.Exchange(std::move(text));
  pause = std::min(std::max(2 * pause, least), most);
  next = Now() + pause;
}

Archiver::Archiver(const Workspace& work, ArchiveOptions options, Waker news)
    : work_(work),
      options_(std::move(options)),
      news_(std::move(news)),
      bucket_(OpenBucket(options_.bucket, work_.cancellation)),
      chore_task_(
          Lane::kArchiveChores, [this] { DoChores(); },
          [this](const Error& error) { tending_.failure.Exchange(error.what()); }),
      upload_task_(
          Lane::kArchiveLog, [this] { Upload(); },
          [this](const Error& error) { uploading_.failure.Exchange(error.what()); }) {
  if (!options_.ping.empty())
    pinger_.emplace(work_, options_.ping, std::min(kPingEvery, work.options.verify_every));
}

// Each task wakes the other.
Archiver::~Archiver() {
  work_.cancellation->Cancel();
  upload_task_.Stop();
  chore_task_.Stop();
}

void Archiver::Tend(const std::function<bool()>& is_healthy) {
  upload_task_.Wake();
  if (!pinger_ || !writer_.Get() || memo_.Get().drilled == WallTime()) return;
  try {
    if (is_healthy()) pinger_->NoteAllWell();
  } catch (const Error&) {
    // Then all is not well, and the status says why.
  }
}

void Archiver::Show(DatabaseView& view) const {
  const ArchiveWriter::Standing standing = Standing();
  if (standing.epoch_id == view.copy.epoch_id) view.archived = standing.restorable_to;
  if (standing.claimed_epoch <= view.copy.epoch) view.surveyed = standing.surveyed;
  view.archive_strays = standing.conflict == Conflict::kSameEpoch && standing.epoch_id == view.copy.epoch_id;
  view.archive_fails = standing.conflict != Conflict::kNone || !uploading_.failure.Get().empty() ||
                       Now() - kUploadStall > uploading_since_.load();
}

void Archiver::Serve(const Claim& claim) {
  if (!needed_->exchange(claim.needs_archive) && claim.needs_archive) upload_task_.Wake();
  if (survey_wanted_since_.exchange(claim.survey_since) != claim.survey_since) chore_task_.Wake();
}

void Archiver::Attach(const std::shared_ptr<Log>& log) {
  const Lineage lineage = *log->settled().lineage;
  const std::string subject =
      fmt::format("{}\n{}\n{}", options_.bucket.url, options_.bucket.endpoint, lineage.current().id);
  memo_.Exchange(ArchiveMemo::Load(work_.store.folder(), Checksum(subject)));
  const ArchivePlace place = ChoosePlace(*bucket_, options_, {work_.options.name, lineage.database_id});
  writer_.Exchange(
      std::make_shared<ArchiveWriter>(std::make_shared<Archive>(options_, bucket_, place), work_.store, log));
  settlings_ = log->OnSettle([needed = needed_, wake = upload_task_.Waker()] {
    if (*needed) wake();
  });
  news_();
}

void Archiver::Upload() {
  Store& store = work_.store;
  const std::shared_ptr<Log> log = store.log();
  const Store::Summary own = store.Summarize();
  try {
    if (!own.is_primary) {
      writer_.Exchange(nullptr);
      leading_since_ = Instant::max();
      if (store.control().holds.contains(kArchiveHold)) store.ReleaseHold(kArchiveHold);
      uploading_.Succeeded();
      return ProbeIfDue(own.log.lineage->database_id);
    }
    if (!log || own.log.commit.lsa == Lsa()) return;
    if (leading_since_.load() == Instant::max()) {
      // How far the archive has come is not known until it answers.
      if (!store.control().holds.contains(kArchiveHold))
        store.Hold(kArchiveHold, log->folder().Segments().at(0));
      leading_since_ = Now();
    }
    if (const auto writer = writer_.Get(); writer && !writer->Serves(log, log->settled()))
      writer_.Exchange(nullptr);
    const bool hurried = hurried_.exchange(false);
    const Instant due = std::max(finishing_ && hurried ? Instant() : uploading_.next,
                                 hurried || *needed_ ? Instant() : next_upload_);
    if (Now() < due) {
      chore_task_.Wake();
      return upload_task_.WakeAfter(due - Now());
    }

    if (!writer_.Get()) Attach(log);
    const Instant start = Now();
    if (const auto writer = writer_.Get()) {
      uploading_since_ = start;
      const absl::Cleanup over = [this] { uploading_since_ = Instant::max(); };
      const std::size_t count = writer->UploadLog();
      uploads_ += count;
      if (count > 0) next_upload_ = start + options_.every;
    }
    uploading_.Succeeded();
    if (*needed_) news_();
    chore_task_.Wake();
    upload_task_.WakeAfter(std::min<Duration>(options_.every, 1s));
  } catch (const Error& error) {
    if (IsPassing(error)) return;  // The log was closed, and the next turn finds another.
    uploading_.Failed(error.what(), 250ms, *needed_ ? 1s : error.fault() == Fault::kFailed ? 5s : 15s);
    ++failures_;
    news_();
    upload_task_.WakeAfter(uploading_.pause);
  }
}

// A standby's wrong key should be known before a failover. It is no problem, or the store could take every
// standby away from its readers.
void Archiver::ProbeIfDue(std::uint64_t database_id) {
  if (database_id == 0 || Now() < next_probe_) return;
  next_probe_ = Now() + std::min(kIdleSurvey, work_.options.verify_every);
  std::string failure;
  try {
    Archive archive(options_, bucket_, ChoosePlace(*bucket_, options_, {work_.options.name, database_id}));
    archive.ReloadKeys(archive.List());
  } catch (const Error& error) {
    if (error.fault() == Fault::kFailed || IsPassing(error)) return;
    failure = error.what();
  }
  if (std::exchange(probe_failure_, failure) != failure && !failure.empty())
    work_.journal.Note("archive", "as the primary, this node could not archive: " + failure);
}

bool Archiver::Confirm(Lsa lsa) {
  const auto writer = writer_.Get();
  if (writer && !doubted_ && writer->IsListedUpTo(lsa)) return true;
  doubted_ = true;
  chore_task_.Wake();
  return false;
}

void Archiver::DoChores() {
  const std::shared_ptr<ArchiveWriter> writer = writer_.Get();
  if (!writer || Now() < tending_.next) return;
  const bool is_new = std::exchange(tended_, writer).lock() != writer;
  if (is_new) {
    surveyed_ = Now();
    key_stamp_ = StampFile(options_.key);
  }
  // Each goes on if another fails, as when the credentials may not delete.
  std::optional<Error> failure;
  const auto attempt = [&](const auto& chore) {
    try {
      chore();
    } catch (const Error& error) {
      if (!failure) failure = error;
    }
  };
  bool surveyed = is_new;
  attempt([&] { surveyed = SurveyIfDue(*writer) || surveyed; });
  if (surveyed && !finishing_ && drilling_.failure.Get().empty())
    attempt([&] { writer->Prune([this](Lsa lsa) { return IsOld(lsa); }); });
  attempt([&] {
    const std::vector<Path> snapshots = work_.store.folder().snapshots().Files();
    const ArchiveWriter::Standing standing = writer->standing();
    if (!surveyed && snapshots == snapshots_seen_ && standing.first && !standing.lacks_snapshot) return;
    const bool all_uploaded = writer->Complete(work_.progress());
    if (all_uploaded) snapshots_seen_ = snapshots;
    WatchWindow(*writer);
  });
  if (!finishing_ && (surveyed || uploads_ >= uploads_at_join_ + kObjectsWorthJoining)) {
    uploads_at_join_ = uploads_;
    attempt([&] { writer->Join(); });
  }
  if (!finishing_) attempt([&] { DrillIfDue(*writer); });
  if (!failure) return tending_.Succeeded();
  if (IsPassing(*failure)) return;
  tending_.Failed(failure->what(), 250ms, failure->fault() == Fault::kFailed ? 5s : 1min);
  ++failures_;
  doubted_ = true;  // What has failed may have been done all the same.
}

bool Archiver::SurveyIfDue(ArchiveWriter& writer) {
  const std::optional<FileStamp> key = StampFile(options_.key);
  const bool watchful = uploads_ != uploads_at_survey_ || writer.standing().conflict != Conflict::kNone;
  const Duration every = std::min({watchful ? kBusySurvey : kIdleSurvey, work_.options.verify_every,
                                   std::max<Duration>(options_.retain / 10, 1s)});
  if (writer.standing().surveyed < survey_wanted_since_.load()) doubted_ = true;
  if (!doubted_ && Now() < surveyed_ + every && key == key_stamp_) return false;
  uploads_at_survey_ = uploads_;
  try {
    writer.Survey();
  } catch (const Error& error) {
    // Nothing more may go up under a key that does not open the rest.
    if (error.fault() == Fault::kRefused) writer_.Exchange(nullptr);
    throw;
  }
  surveyed_ = Now();
  doubted_ = false;
  key_stamp_ = key;
  upload_task_.Wake();
  return true;
}

// The margin is for a restore that has just begun, or cannot leave its mark.
bool Archiver::IsOld(Lsa lsa) const {
  return work_.store.ages().Of(lsa) >= options_.retain + options_.retain / 10;
}

void Archiver::UpdateMemo(const std::function<void(ArchiveMemo&)>& change) {
  memo_
      .Update([&](ArchiveMemo& memo) {
        change(memo);
        return memo;
      })
      .Save(work_.store.folder());
}

void Archiver::WatchWindow(const ArchiveWriter& writer) {
  const ArchiveWriter::Standing standing = writer.standing();
  const Lsa remembered = memo_.Get().restorable_from;
  if (!standing.first || standing.lacks_snapshot || standing.first->end == remembered) return;
  const Lsa from = standing.first->end, known = remembered != Lsa() ? remembered : standing.skipped_from;
  const bool is_cut = known != Lsa() && from > known && !IsOld(from);
  if (is_cut) {
    work_.journal.Note("archive", fmt::format("the archive has every moment only from {} on",
                                              FormatTime(standing.first->time)));
  }
  UpdateMemo([&](ArchiveMemo& memo) {
    memo.restorable_from = from;
    if (is_cut || from < known) memo.cut = is_cut ? WallNow() : WallTime();
  });
}

void Archiver::DrillIfDue(ArchiveWriter& writer) {
  const ArchiveMemo memo = memo_.Get();
  const ArchiveWriter::Standing standing = writer.standing();
  const std::uint64_t keys = writer.archive()->KeysMark();
  const bool is_fresh = memo.proven_keys == keys && memo.drilled <= WallNow() &&
                        WallNow() - memo.drilled < work_.options.verify_every;
  if (is_fresh || Now() < drilling_.next || !standing.first || standing.lacks_snapshot) return;
  const Instant start = Now();
  try {
    Drill(work_, writer, [&](std::string_view, std::uint64_t, std::uint64_t) {
      work_.cancellation->ThrowIfCancelled();
      if (finishing_) throw Error(Fault::kCancelled, "the daemon is stopping");
    });
  } catch (const Error& error) {
    if (IsPassing(error)) return;
    // Each one downloads the whole database.
    drilling_.Failed(error.what(), 1s + 10 * (Now() - start),
                     std::max<Duration>(work_.options.verify_every / 4, 1s));
    doubted_ = true;
    return UpdateMemo([](ArchiveMemo& owing) { owing.proven_keys = 0; });
  }
  UpdateMemo([&](ArchiveMemo& done) {
    done.drilled = WallNow();
    done.proven_keys = keys;
  });
  drilling_.Succeeded();
}

bool Archiver::Finish() {
  if (!work_.store.Summarize().is_primary || !work_.store.log()) return true;
  finishing_ = hurried_ = true;
  const std::size_t failures = failures_;
  std::uint64_t objects = 0;
  Instant moved = Now();
  const LogState log = work_.store.Summarize().log;
  bool confirmed = false;
  PollUntil(kFinishingMax, [&] {
    upload_task_.Wake();
    const ArchiveWriter::Standing standing = Standing();
    if (std::exchange(objects, standing.objects) != standing.objects) moved = Now();
    if (standing.is_current && !doubted_) {
      RingAt(Now() + kFinishingStall, Waker([stop = work_.cancellation] { stop->Cancel(); }));
      try {
        confirmed = Confirm(log.commit.lsa);
      } catch (const Error&) {
        confirmed = true;  // The store took it all, and cannot say more just now.
      }
    }
    return confirmed || failures_ > failures || Now() > moved + kFinishingStall ||
           standing.conflict != Conflict::kNone || work_.store.folder().snapshots().Files().empty();
  });
  if (!doubted_ && Standing().restorable_to >= log.commit.lsa) return true;
  Say(Level::kWarning, work_.options.name,
      fmt::format("the archive lacks commits up to {}, and gets them when this daemon is back{}{}",
                  ToString(log.commit.position()), Failure().empty() ? "" : ": ", Failure()));
  return false;
}

}  // namespace redoubt
