#pragma once

#include "applier/rows/cursor.h"
#include "applier/rows/decoder/table_copy.h"
#include "shared/log/transaction_reader.h"
#include "shared/store/store.h"

namespace redoubt {

// Writes the database as of a commit into a file.
using Rebuilder = std::function<void(const Commit&, File&, const Progress&)>;

// Reads commits out of a node's log, filters them, and hands them to a sink. Where the log cannot tell what
// changed, it copies tables instead. For one thread at a time; after a throw it is spent.
class ChangeFeed {
 public:
  // `interrupt` is called now and then during long work, and may throw. Throws while the log is closed.
  ChangeFeed(Store& store, Rebuilder rebuild, TableFilter filter, CommitSink& sink, Callback interrupt);

  // Exactly one of these comes first.

  // Throws Fault::kUsage off a commit, kRefused in an abandoned epoch, kNotKept, or kUnreachable if this log
  // has yet to come that far. A consumer has no memory of renames, so they are read from the earlier log.
  void StartAfter(EpochLsa position);
  // At the first commit from that time on, or the oldest kept.
  void StartAt(std::optional<WallTime> since);
  // For a reader with a cursor. If the log does not go on from there, all is copied.
  void Resume(const ChangeCursor& cursor);
  // After the oldest commit whose state can be had. Hands that to the sink, with no changes.
  void StartAtOldestState();

  // Copies the chosen tables that pass the test, before any later commit. `check` sees all the tables first.
  void Reload(SubjectTest test, std::function<void(const std::map<std::string, std::string>&)> check);

  // Delivers commits for a moment. True if it stopped before the end of the log.
  bool Pump();

  // Throws Fault::kUsage for a plain name that is none of `tables`, nor in the log.
  void CheckNames(const TableFilter& filter, std::map<std::string, std::string> tables);

  const std::shared_ptr<Log>& log() const { return log_; }
  const CommitMark& last() const { return last_; }  // Its position is 0 before the first commit.
  Lsa read_to() const { return copy_ ? Lsa() : reader_->position(); }

 private:
  struct PendingCopy {
    Lsa from;  // At the last commit up to here or, if that cannot be rebuilt, the first after it that can.
    CommitMark::Kind kind = CommitMark::kCopy;
    bool whole = true;
  };

  void Seek(EpochLsa position, std::uint64_t chain);
  void LearnRenames(Lsa after, Lsa until);
  void CheckExclusions(const std::map<std::string, std::string>& tables);
  bool IsTooEarly(const Commit& commit) const { return commit.lsa <= skip_through_ || commit.time < since_; }
  void Deliver(const Commit& commit);
  // False if there is no snapshot for it yet.
  bool MakePendingCopy();
  void WithDatabaseAt(const Commit& commit, const std::function<void(PageView&)>& use);
  void SendTables(PageView& database, const SubjectTest& test, bool whole);

  Store& store_;
  const std::shared_ptr<Log> log_;
  const Rebuilder rebuild_;
  CommitSink& sink_;
  const Callback interrupt_;
  std::optional<FilteredSink> filtered_;
  std::optional<TransactionReader> reader_;
  ChangeParser parser_;
  CommitMark last_;
  // Commits up to this one are left out, and later ones until one has that time.
  Lsa skip_through_;
  WallTime since_;
  std::optional<PendingCopy> copy_;
  SubjectTest reload_;
  std::function<void(const std::map<std::string, std::string>&)> check_;
};

}  // namespace redoubt
