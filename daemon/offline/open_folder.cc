#include "daemon/offline/open_folder.h"

#include <fmt/format.h>

#include "shared/base/poll.h"
#include "shared/store/log_key.h"
#include "shared/upkeep/advice.h"

namespace redoubt {

std::shared_ptr<Archive> LogSource::RequireArchive() const {
  if (auto found = FindArchive(archive, database, std::make_shared<Cancellation>())) return found;
  throw Error(Fault::kFailed,
              fmt::format("{} holds no archive{}", archive.bucket.url,
                          database.empty() ? "" : " of " + Mention(database)),
              database.empty() ? "give what --archive was given" : "without --database, it says what it has");
}

OpenFolder::OpenFolder(const LogSource& source, const ArchiveReader::Start& start, Need need) {
  if (!source.archive.in_use()) {
    OpenDataDir(source.data_dir, source.log_key);
    return;
  }
  const std::shared_ptr<Archive> archive = source.RequireArchive();
  mark_.emplace(archive);
  const ArchiveReader reader(archive, source.branch);
  part_ = need == Need::kMoment ? reader.Around(start) : reader.From(start);
  folder_ = part_.view->folder();
  state_ = part_.state;
  ranges_ = reader.Ranges();
  arguments_ = ShellWord(source.archive.bucket.url);
  for (const auto& [option, value] :
       {std::pair{"--database", source.database},
        {"--branch", source.branch},
        {"--archive-key", source.archive.key.native()},
        {"--archive-endpoint", source.archive.bucket.endpoint},
        {"--archive-region", source.archive.bucket.region},
        {"--archive-credentials", source.archive.bucket.credentials.native()}}) {
    if (!value.empty()) arguments_ += fmt::format(" {} {}", option, ShellWord(value));
  }
}

void OpenFolder::OpenDataDir(const Path& path, const Path& log_key) {
  folder_ = {&disk_.emplace(DataDisk(RealFileSystem(), path, log_key)), path};
  arguments_ = ShellWord(path.native()) + LogKeyArgument(log_key);
  const LogFolder log = folder_.log();
  if (std::error_code code; !std::filesystem::is_directory(path, code) || log.Segments().empty()) {
    throw Error(Fault::kFailed, fmt::format("{} holds no log", path.native()),
                "name the data directory of a primary or a standby, such as app.db-redoubt; with --in-place, "
                "give it as --data-dir");
  }
  if (!PollUntil(1min,
                 [&] { return (lock_ = folder_.fs->TryLock(log.path, LockMode::kShared)) != nullptr; })) {
    throw Error(Fault::kFailed, fmt::format("a daemon has kept {} locked for a minute", log.path.native()),
                "resume or end it");
  }
  try {
    control_ = folder_.ReadControl().value_or(Control());
  } catch (const Error&) {
    // The log and the snapshots check themselves, and are all that a restore needs.
  }
  control_.flushed = std::max(control_.flushed, log.ReadFlushMark());
  const std::optional<LogState> state = AnalyzeLog(log);
  if (!state) throw DamagedLog(log, log.Segments().front(), log.Segments().front());
  state_ = *state;
}

std::optional<Error> OpenFolder::DamageAtEnd() const {
  if (part_.view) return part_.gap;
  const Lsa end = state_.end.lsa;
  if (end >= control_.flushed.lsa || control_.rewind_to != Lsa()) return std::nullopt;
  return DamagedLog(folder_.log(), state_.sealed ? end : folder_.log().SegmentOf(end), end);
}

void OpenFolder::CheckEnd() const {
  const std::optional<Error> damage = DamageAtEnd();
  if (!damage) return;
  throw Error(Fault::kDamaged, damage->what(),
              fmt::format("the last commit before that is {}, which --to-lsa can restore",
                          ToString(state_.commit.position())));
}

}  // namespace redoubt
