#pragma once

#include "applier/changes/feed_filter.h"
#include "applier/changes/row_reader.h"
#include "applier/rows/cursor.h"
#include "applier/rows/decoder/table_copy.h"
#include "applier/rows/filter/filtered_sink.h"

namespace redoubt {

// Reads commits out of a node's log, filters them, and hands them to a sink. Where the log cannot tell what
// changed, it copies tables instead. For one thread at a time; after a throw it is spent.
class ChangeFeed {
 public:
  // `interrupt` is called now and then during long work, and may throw.
  ChangeFeed(RowCache& cache, std::shared_ptr<Log> log, RowReader::Options options, TableFilter filter,
             CommitSink& sink, Callback interrupt);

  // Exactly one of these comes first. The first two throw as their namesakes in feed_position.h do.

  void StartAfter(EpochLsa position);
  // At the first commit from that time on, or the oldest kept.
  void StartAt(std::optional<WallTime> since);
  // For a reader with a cursor, which has the subjects `held`. If the log does not go on from there, all is
  // copied. Unless its memory is trusted, the chosen tables that it lacks are copied too.
  void Resume(const ChangeCursor& cursor, const Names& held, FeedFilter::Recall recall);
  // For a filter that is new: all its names must be those of tables.
  void CheckFilter() { filter_.CheckAllNames(); }
  // After the oldest commit whose state can be restored.
  void StartAtOldestState();

  // Before any later commit, hands the sink the one that it starts after, with the objects that exist there.
  void DescribeStart() { describe_start_ = true; }
  // Copies the tables that match, before any later commit. Pump throws Fault::kUsage for a plain name that is
  // none of the chosen tables.
  void Reload(const Patterns& tables);

  enum class Pumped {
    kAtEnd,
    kMore,
    kWaiting,  // For the shared decoder, which wakes the reader, or for a snapshot, which does not.
  };
  // Delivers commits for a moment.
  Pumped Pump();

  // Whether the filter has been held against the tables.
  bool accepted() const { return filter_.accepted(); }
  // What there is to say of the filter since the last call, a sentence each.
  std::vector<std::string> TakeReports() { return filter_.TakeReports(); }

  const std::shared_ptr<Log>& log() const { return log_; }
  const CommitMark& last() const { return last_; }  // Its position is 0 before a first copy.
  Lsa read_to() const { return copy_ || check_consumer_ || describe_start_ ? Lsa() : rows_.position(); }
  // The time of the oldest commit that it knows of and has yet to deliver.
  std::optional<WallTime> waiting_since() const;

 private:
  struct PendingCopy {
    Lsa from;  // At the last commit up to here or, if that state cannot be had, the first after it that can.
    CommitMark::Kind kind = CommitMark::kCopy;
    bool whole = true;
    WallTime since = WallNow();
  };

  void Seek(const Commit& commit);
  void StartConsumer(const Commit& after);
  void DropVanishedTables(const std::vector<TableOutline>& earlier, const std::vector<TableOutline>& tables);
  std::vector<TableOutline> TablesPassedSoFar();
  void Deliver(const Commit& commit);
  // These three give false while there is no snapshot for it.
  bool CheckConsumer();
  bool SendStart();
  bool MakePendingCopy();
  void SendTables(PageView& database, const SubjectTest& test, bool whole);
  void EndCommit(CommitSink& sink, bool verdicts_changed);

  const std::shared_ptr<Log> log_;
  CommitSink& sink_;
  const Callback interrupt_;
  RowReader rows_;
  FeedFilter filter_;
  FilteredSink filtered_;
  ChangeParser parser_;
  Commit start_;
  CommitMark last_;
  bool is_consumer_ = false;
  WallTime since_;  // Commits are left out until one has this time.

  // What is to be done before the next commit.
  bool check_consumer_ = false, describe_start_ = false, of_format_1_ = false;
  std::optional<PendingCopy> copy_;
  std::optional<Names> held_;  // If set, what is not among them is copied.
  Patterns reload_;
};

}  // namespace redoubt
