#pragma once

#include "applier/history/table_history.h"
#include "applier/rows/filter/verdicts.h"

namespace redoubt {

// Keeps one reader's verdicts right wherever it skips commits: at its start, and across a copy.
class FeedFilter {
 public:
  // What a reader's memory is good for.
  enum class Recall {
    kTrusted,
    // It was learned under another filter, or there is none. Tables from before are judged by strong signs.
    kNewFilter,
    // It lacks something, so all that the node knows is gone through again, and counts in full. That is how a
    // consumer, which remembers nothing, gets the same wherever it starts.
    kLacking,
  };

  explicit FeedFilter(TableFilter filter) : verdicts_(std::move(filter)) {}

  // For a reader that has `held` as of `position`, and had learned `memory` by then.
  void Resume(Lsa position, FilterMemory memory, Names held, Recall recall);
  // Goes back to where a promotion left the reader's history.
  void Rewind(Lsa fork);

  // Goes on to `commit` by the node's history of tables. Unless the reader's memory is trusted, it throws
  // Fault::kUsage for an excluded name that was never there: its table may have been renamed unseen.
  void SkipTo(const History& history, const Commit& commit);
  // The same, and then holds what it knows against the tables that are there.
  void SkipTo(const History& history, const Commit& commit, const std::vector<TableOutline>& tables);
  // The reader is about to be shown this commit.
  void Approach(Lsa commit);

  // Has the next skip check all names of the filter, and report its idle patterns.
  void CheckAllNames() { check_all_ = true; }
  bool accepted() const { return !check_all_; }

  // What the operator should know, and has not been told: a sentence each.
  std::vector<std::string> TakeReports();
  void NoteVerdicts();

  Verdicts& verdicts() { return verdicts_; }

 private:
  void Foresee(const TableHistory& tables);
  void Replay(const TableHistory& tables, Lsa until, Rigor rigor);
  void Check(const TableHistory& tables);

  Verdicts verdicts_;
  Lsa position_;
  Recall recall_ = Recall::kLacking;
  FilterMemory earlier_;
  Names held_;
  std::map<Lsa, Forerunners> forerunners_;  // By the commit that leaves them behind.
  bool check_all_ = false;
  Names reported_;
  std::vector<std::string> reports_;
};

}  // namespace redoubt
