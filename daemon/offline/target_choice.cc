#include "daemon/offline/target_choice.h"

#include <fmt/format.h>

#include <algorithm>

#include "shared/base/printed_command.h"
#include "shared/log/moments.h"
#include "shared/log/transaction_reader.h"
#include "shared/upkeep/keepsakes.h"

namespace redoubt {
namespace {

// An idle primary logs a heartbeat once a minute.
constexpr Duration kQuietEnd = 90s;

class TargetChoice {
 public:
  explicit TargetChoice(const OpenFolder& source)
      : source_(source), state_(source.state()), snapshots_(source.folder().snapshots().List()) {
    const Lsa first = source.folder().log().Segments().front();
    std::erase_if(snapshots_, [&](const Snapshot& snapshot) {
      return snapshot.start < first || snapshot.end.lsa > state_.end.lsa;
    });
    if (!snapshots_.empty()) return;
    for (const Path& file : source.folder().snapshots().Files())
      SnapshotReader(*source.folder().fs, file);  // Names a damaged one.
    throw Error(Fault::kNotKept,
                fmt::format("{} has no snapshot that its log goes on from", source.folder().path.native()),
                "let its daemon finish one; if this is a copy, its snapshots changed while it was made, so "
                "copy it again");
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

  Chosen Before(EpochLsa position) const {
    if (position.lsa <= snapshots_.front().end.lsa)
      throw OutOfRange("what came before " + ToString(position));
    const Commit at = At(position).commit;
    if (at.lsa < position.lsa) return {at};
    const Lsa earlier{position.lsa.byte - 1};
    return {LastWhere([&](const Commit& commit) { return commit.lsa <= earlier; }, earlier).commit};
  }

  Chosen At(WallTime time) const {
    if (time > state_.time) source_.CheckEnd();
    std::vector<Commit> snapshot_ends;
    snapshot_ends.reserve(snapshots_.size());
    for (const Snapshot& snapshot : snapshots_) snapshot_ends.push_back(snapshot.end);
    MomentMatches matches =
        FindMoment(source_.folder().log(), state_, time, snapshot_ends.front(), snapshot_ends);
    std::vector<Commit>& commits = matches.commits;
    const WallTime quiet_until =
        source_.has_no_heartbeats() ? WallNow() : std::min(WallNow(), state_.time + kQuietEnd);
    const bool at_end = matches.at_end && time <= std::max(state_.time, quiet_until);
    if (at_end && (commits.empty() || commits.back().lsa != state_.commit.lsa))
      commits.push_back(state_.commit);
    if (commits.empty()) throw OutOfRange(FormatTime(time));
    if (commits.size() > 1) throw Ambiguous(time, commits);

    // A moment that is the commit's own lies in no gap.
    const Commit& match = commits.front();
    Chosen chosen =
        match.time == time
            ? Chosen{match}
            : LastWhere([&](const Commit& commit) { return commit.lsa <= match.lsa; }, Lsa::Max());
    if (matches.clock_went_back)
      chosen.remark +=
          fmt::format("the primary's clock was set back in this log: {} shows where\n", LogCommand());
    if (at_end && time > state_.time)
      chosen.remark += fmt::format(
          "this log ends at {}: it is complete only if its daemon has been running and current since\n",
          FormatTime(state_.time));
    return chosen;
  }

 private:
  std::string LogCommand() const { return fmt::format("`redoubt log {}`", source_.arguments()); }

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

  Error Ambiguous(WallTime time, const std::vector<Commit>& commits) const {
    std::vector<std::string> named;
    named.reserve(commits.size());
    for (const Commit& commit : commits)
      named.push_back(fmt::format("{} (logged as {})", ToString(commit.position()), FormatTime(commit.time)));
    return {Fault::kRefused,
            fmt::format("{} is ambiguous, as the primary's clock was wrong for a time: the last commit by "
                        "then may be {}, or one between them",
                        FormatTime(time), fmt::join(named, " or ")),
            fmt::format("choose one with --to-lsa; {} lists them", LogCommand())};
  }

  Error OutOfRange(const std::string& asked) const {
    if (!source_.archived_ranges().empty())
      return {Fault::kNotKept, asked + " cannot be restored",
              "the restorable range is " + source_.archived_ranges()};
    const Commit& first = snapshots_.front().end;
    const DataFolder& folder = source_.folder();
    std::string elsewhere;
    for (const std::string& name : folder.fs->List(folder.history())) {
      if (IsKeepsake(name))
        elsewhere += fmt::format("; {} holds earlier commits", (folder.history() / name).native());
    }
    return {Fault::kNotKept, fmt::format("{} cannot be restored", asked),
            fmt::format("the restorable range is from {} ({}) to {} ({}){}", FormatTime(first.time),
                        ToString(first.position()), FormatTime(state_.time),
                        ToString(state_.commit.position()), elsewhere)};
  }

  const OpenFolder& source_;
  const LogState& state_;
  std::vector<Snapshot> snapshots_;
};

}  // namespace

Chosen ChooseCommit(const OpenFolder& source, const Moment& moment) {
  const TargetChoice choice(source);
  if (moment.before) return choice.Before(*moment.before);
  if (moment.lsa) return choice.At(*moment.lsa);
  return moment.time ? choice.At(*moment.time) : Chosen{source.state().commit};
}

}  // namespace redoubt
