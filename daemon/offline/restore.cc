#include <fmt/format.h>

#include <algorithm>
#include <thread>

#include "applier/redo/rebuild.h"
#include "daemon/cli/command.h"
#include "daemon/offline/offline.h"
#include "daemon/offline/open_folder.h"
#include "shared/log/transaction_reader.h"
#include "shared/sqlite/database_file.h"

namespace redoubt {
namespace {

// An idle primary logs a heartbeat once a minute.
constexpr Duration kQuietEnd = 90s;

struct Chosen {
  Commit commit;
  std::string remark;
};

class TargetChoice {
 public:
  explicit TargetChoice(const OpenFolder& source)
      : source_(source), state_(source.state()), snapshots_(source.folder().snapshots().List()) {
    const Lsa first = source.folder().log().Segments().front();
    std::erase_if(snapshots_, [&](const Snapshot& snapshot) {
      return snapshot.start < first || snapshot.end.lsa > state_.end.lsa;
    });
    if (!snapshots_.empty()) return;
    source.CheckEnd();
    for (const Path& file : source.folder().snapshots().Files())
      SnapshotReader(*source.folder().fs, file);  // Names a damaged one.
    throw Error(Fault::kNotKept, fmt::format("{} has no snapshot yet", source.folder().path.native()),
                "let its daemon finish one");
  }

  Chosen Latest() const {
    source_.CheckEnd();
    return {state_.commit};
  }

  Chosen At(EpochLsa position) const {
    if (position.lsa > state_.end.lsa) source_.CheckEnd();
    if (position.lsa > state_.end.lsa || position.lsa < snapshots_.front().end.lsa)
      throw OutOfRange(ToString(position));
    if (position.epoch > state_.lineage->current().number || !state_.lineage->Includes(position)) {
      throw Error(Fault::kNotKept,
                  fmt::format("{} is not in this log, where that place belongs to epoch {}",
                              ToString(position), state_.lineage->Position(position.lsa).epoch),
                  "commits of an abandoned epoch are under diverged/");
    }
    return {LastWhere([&](const Commit& commit) { return commit.lsa <= position.lsa; }, position.lsa).commit};
  }

  Chosen At(WallTime time) const {
    if (time > state_.time) source_.CheckEnd();
    if (time < snapshots_.front().end.time ||
        time > std::max(state_.time, std::min(WallNow(), state_.time + kQuietEnd)))
      throw OutOfRange(FormatTime(time));
    Chosen chosen = LastWhere([&](const Commit& commit) { return commit.time <= time; }, Lsa::Max());
    if (time > state_.time)
      chosen.remark = fmt::format(
          "this log ends at {}: it is complete only if its daemon has been running and current since\n",
          FormatTime(state_.time));
    return chosen;
  }

 private:
  // Reads no further than `enough`, so that later damage does not matter.
  Chosen LastWhere(const std::function<bool(const Commit&)>& fits, Lsa enough) const {
    Chosen chosen{std::find_if(snapshots_.rbegin(), snapshots_.rend(), [&](const Snapshot& each) {
                    return fits(each.end);
                  })->end};
    TransactionReader reader(source_.folder().log(), chosen.commit.lsa);
    while (const Commit* commit = chosen.commit.lsa == enough ? nullptr : reader.Next(state_.end.lsa)) {
      if (fits(*commit)) {
        chosen.commit = *commit;
        continue;
      }
      if (commit->kind != CommitKind::kCaptured) {
        chosen.remark = fmt::format(
            "this is the last commit before a gap: what was written while the daemon was down is known only "
            "as a whole, at {}\n",
            FormatTime(commit->time));
      }
      break;
    }
    return chosen;
  }

  Error OutOfRange(const std::string& asked) const {
    const Commit& first = snapshots_.front().end;
    return {
        Fault::kNotKept, fmt::format("{} cannot be restored", asked),
        fmt::format("the restorable range is from {} ({}) to {} ({})", FormatTime(first.time),
                    ToString(first.position()), FormatTime(state_.time), ToString(state_.commit.position()))};
  }

  const OpenFolder& source_;
  const LogState& state_;
  std::vector<Snapshot> snapshots_;
};

void CheckOutputIsFree(const Path& output) {
  for (const char* suffix : {"", "-wal", "-shm", "-journal", ".partial"}) {
    const Path path = output.native() + suffix;
    if (std::error_code code; !std::filesystem::exists(std::filesystem::symlink_status(path, code))) continue;
    throw Error(Fault::kRefused, fmt::format("{} already exists", path.native()),
                "move it away, or choose another output");
  }
}

}  // namespace

void RestoreCommand(const Path& data_dir, const Path& output, std::optional<WallTime> to_time,
                    std::optional<EpochLsa> to_lsa) {
  const OpenFolder source(data_dir);
  CheckOutputIsFree(output);
  const TargetChoice choice(source);
  const Chosen chosen = to_lsa ? choice.At(*to_lsa) : to_time ? choice.At(*to_time) : choice.Latest();

  ProgressMeter meter([](const std::string& line) { fmt::print(stderr, "{}\n", line); });
  PendingFile file(RealFileSystem(), output);
  Rebuild(source.folder(), chosen.commit, file.file(),
          {.progress = std::bind_front(&ProgressMeter::Report, &meter)});
  AdoptPermissions(file.partial_path(), output, source.control().file_mode);
  if (IdentifyFile(output))
    throw Error(Fault::kRefused, fmt::format("{} has been made meanwhile", output.native()),
                "choose another output");
  file.Commit();
  PrintResult(fmt::format("restored commit {} of {}: {}, checksum verified\n{}",
                          ToString(chosen.commit.position()), FormatTime(chosen.commit.time),
                          FormatSize(chosen.commit.database_bytes()), chosen.remark));
}

}  // namespace redoubt
