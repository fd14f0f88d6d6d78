#pragma once

#include "applier/history/table_history.h"
#include "applier/rows/filter/verdicts.h"

namespace redoubt {

// Keeps one reader's verdicts right wherever it skips commits: at its start, and across a copy.
class FeedFilter {
 public:
  // For a consumer, which remembers nothing. So that it gets the same wherever it starts, every migration
  // that the node knows of counts in full.
  explicit FeedFilter(TableFilter filter) : verdicts_(std::move(filter)) {}

  // For a reader that has `held` as of `position`, and had learned `memory` by then. With `review`, that was
  // under another filter or none, so all before is judged afresh.
  void Resume(Lsa position, FilterMemory memory, Names held, bool review);

  // Goes on to `commit` by the node's history of tables.
  void SkipTo(const History& history, const Commit& commit);
  // The same, and then holds what it knows against the tables that are there. Throws Fault::kUsage if an
  // excluded name is not to be found, since its table may have been renamed unseen.
  void SkipTo(const History& history, const Commit& commit, const std::vector<TableOutline>& tables);
  // The reader has been shown the commits up to there.
  void Passed(Lsa lsa) { position_ = lsa; }
  // Goes back to where a promotion left the reader's history.
  void Rewind(Lsa fork) { position_ = std::min(position_, fork); }

  // For a consumer that has skipped to `commit`. Throws Fault::kUsage for a name that no kept commit has had.
  void CheckConsumersNames(const History& history, const Commit& commit);

  // The reports that are new since the last call.
  std::vector<std::string> TakeNewReports();

  Verdicts& verdicts() { return verdicts_; }

 private:
  void Replay(Lsa until, Rigor rigor);

  Verdicts verdicts_;
  Lsa position_;
  std::optional<FilterMemory> earlier_;  // While a review is due.
  std::optional<TableHistory> tables_;
  Names reported_;
};

}  // namespace redoubt
