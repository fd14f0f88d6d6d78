#include "applier/changes/feed_position.h"

#include "shared/log/moments.h"
#include "shared/log/transaction_reader.h"

namespace redoubt {

Commit CommitByPosition(const History& history, EpochLsa position) {
  const LogState state = history.flushed();
  const std::string name = ToString(position);
  const bool one_epoch =
      position.epoch == state.lineage->current().number && state.lineage->epochs.size() == 1;
  if (!state.lineage->Includes(position) && !one_epoch) {
    std::optional<Lsa> fork = state.lineage->EndOfEpoch(position.epoch);
    if (fork >= position.lsa) fork.reset();
    throw Error(Fault::kRefused,
                fmt::format("{} is on an abandoned epoch: a promotion has left that commit behind", name),
                fork ? fmt::format("undo what came of the commits after {0}, and start again with --from {0}",
                                   ToString(EpochLsa{position.epoch, *fork}))
                     : "undo what came of it, and start again from an earlier commit");
  }
  if (position.epoch > state.lineage->current().number || position.lsa > state.end.lsa) {
    throw Error(Fault::kUnreachable,
                fmt::format("{} is past the end of this node's log, {}", name, ToString(state.position())));
  }
  try {
    if (state.lineage->Includes(position)) {
      if (const std::optional<Commit> exact = CommitAt(history.folder.log(), position.lsa)) return *exact;
      const Commit commit = history.CommitBy(position.lsa);
      if (commit.lsa == Lsa()) return CommitBeforeTime(history, std::nullopt);
      history.PlaceAfter(commit);
      return commit;
    }
  } catch (const Error& error) {
    if (error.fault() == Fault::kNotKept) {
      throw Error(Fault::kNotKept, fmt::format("{} is no longer kept in the log", name),
                  "start afresh, and name the consumer so that the log is kept for it");
    }
    if (error.fault() != Fault::kUsage) throw;
  }
  throw Error(Fault::kUsage, fmt::format("{} is not a commit boundary, nor any other record's", name),
              "give an LSA that `redoubt changes`, `wait`, `status` or `log` has printed");
}

Commit CommitBeforeTime(const History& history, std::optional<WallTime> since) {
  if (since) {
    const MomentMatches matches = FindMoment(history.folder.log(), history.flushed(), *since - 1us);
    // Of several, the one that leaves out least.
    const Commit found =
        matches.commits.empty() ? matches.at_end.value_or(Commit()) : matches.commits.front();
    if (found.lsa != Lsa()) return found;
  }
  const std::optional<Commit> oldest = history.OldestCommit();
  if (!oldest) throw Error(Fault::kUnreachable, "the node's log has no commit yet");
  const bool is_first = oldest->kind == CommitKind::kRebased && history.PlaceAfter(*oldest) == oldest->lsa;
  if (since && !is_first && oldest->time >= *since) {
    throw Error(Fault::kNotKept,
                fmt::format("the commits up to {} are no longer kept", FormatTime(oldest->time)),
                "choose a later time");
  }
  return *oldest;
}

}  // namespace redoubt
