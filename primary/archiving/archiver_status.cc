// What the archiver has to say.
#include "primary/archiving/archiver.h"
#include "redoubt/v1/admin.pb.h"
#include "shared/base/printed_command.h"

namespace redoubt {
namespace {

constexpr Duration kArchiveLagTolerated = 1min, kTimeToAttach = 10s, kCutRemembered = 24h;

}  // namespace

ArchiveWriter::Standing Archiver::Standing() const {
  try {
    if (const auto writer = writer_.Get()) return writer->standing();
  } catch (const Error&) {
    // Its log has been closed.
  }
  return {};
}

Duration Archiver::Lag(const ArchiveWriter::Standing& standing) const {
  Lsa archived = standing.restorable_to;
  // Until the store answers, the hold says how far an archive that was once sound had come.
  if (standing.objects == 0 && memo_.Get().drilled != WallTime()) {
    const std::map<std::string, Lsa> holds = work_.store.control().holds;
    if (!writer_.Get() && holds.contains(kArchiveHold)) archived = holds.at(kArchiveHold);
  }
  return commit_ages_.After(work_.store.Offered(), archived, WallNow());
}

std::string Archiver::Explain(Conflict conflict) const {
  if (conflict == Conflict::kNone) return {};
  const std::string url = Mention(options_.bucket.url);
  if (conflict == Conflict::kLaterEpoch) {
    return fmt::format(
        "{} has a later epoch, so another node has taken this one's place, and this one archives no more; "
        "its "
        "commits so far can be restored with --branch {:016x}; stop it or, if its data is right, stop the "
        "other "
        "and give this one a new --archive",
        url, work_.store.Summarize().log.lineage->current().id);
  }
  return fmt::format(
      "{} has commits of this epoch that this node lacks, so this node was rolled back or has a copy that "
      "writes there too, and it archives no more; if its data is right, give it a new --archive; if not, "
      "stop "
      "it, move the database and its data directory away, and the next start restores them",
      url);
}

std::string Archiver::Failure() const {
  if (std::string conflict = Explain(Standing().conflict); !conflict.empty()) return conflict;
  if (const std::string failure = uploading_.failure.Get(); !failure.empty())
    return "new commits are not being archived, and the log is kept for that: " + failure;
  if (const std::string failure = tending_.failure.Get(); !failure.empty() && writer_.Get())
    return "the archive cannot be kept in order: " + failure;
  if (const std::string failure = drilling_.failure.Get(); !failure.empty())
    return "a drill could not restore the database from the archive: " + failure;
  return {};
}

std::string Archiver::Problem() const {
  if (!work_.store.Summarize().is_primary) return {};
  if (std::string failure = Failure(); !failure.empty()) return failure;
  const ArchiveWriter::Standing standing = Standing();
  if (Now() - kTimeToAttach > leading_since_.load() &&
      Lag(standing) > kArchiveLagTolerated + options_.every) {
    return standing.first && !standing.lacks_snapshot
               ? "the archive is more than a minute behind; check the store, and the network to it"
               : "the archive cannot restore the latest commits until a snapshot has gone up; wait for that";
  }
  if (std::chrono::abs(WallNow() - memo_.Get().cut) > kCutRemembered) return {};
  return fmt::format(
      "the archive has lost moments that this node cannot replace, as objects were removed or log could not "
      "be "
      "kept for it; make sure that no rule of the bucket removes objects from {}",
      Mention(options_.bucket.url));
}

void Archiver::Describe(Duration uncaptured, v1::ArchiveStatus& status) const {
  status.set_url(options_.bucket.url);
  status.set_encrypted(options_.key != ArchiveOptions::kNoKey);
  const Store::Summary own = work_.store.Summarize();
  if (!own.is_primary) return;
  const ArchiveWriter::Standing standing = Standing();
  status.set_active(true);
  status.set_lag_seconds(Seconds(std::max(Lag(standing), uncaptured)));
  status.set_objects(static_cast<double>(standing.objects));
  status.set_stored_bytes(static_cast<double>(standing.bytes));
  if (standing.first) {
    status.set_archived_lsa(ToString(own.log.lineage->Position(standing.restorable_to)));
    status.set_restorable_from(FormatTime(standing.first->time));
  }
  const WallTime drilled = memo_.Get().drilled;
  if (drilled == WallTime()) return;
  status.set_drilled(FormatTime(drilled));
  status.set_drill_age_seconds(Seconds(std::chrono::abs(WallNow() - drilled)));
}

std::string Archiver::ObstacleToHaving(Lsa lsa) {
  const Store::Summary own = work_.store.Summarize();
  if (!own.is_primary) {
    throw Error(Fault::kFailed, "only the primary archives",
                fmt::format("ask {} with --node", Mention(own.log.lineage->current().primary)));
  }
  // Heartbeats after the last commit do not go up.
  const Lsa needed = std::min(lsa, own.log.commit.lsa);
  try {
    if (Standing().restorable_to >= needed && lsa <= own.log.end.lsa && Confirm(needed)) return {};
  } catch (const Error& error) {
    return error.what();
  }
  hurried_ = true;
  upload_task_.Wake();
  const std::string failure = Failure();
  return failure.empty() ? "the archive does not have every commit yet" : failure;
}

}  // namespace redoubt
