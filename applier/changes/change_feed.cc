#include "applier/changes/change_feed.h"

#include <algorithm>
#include <utility>

#include "applier/changes/feed_position.h"
#include "applier/rows/filter/name_check.h"
#include "applier/rows/filter/outlining.h"
#include "applier/rows/schema/scratch.h"
#include "applier/rows/schema/sql_tokens.h"
#include "applier/rows/text.h"
#include "shared/base/printed_command.h"

namespace redoubt {
namespace {

constexpr Duration kPumpTime = 50ms;

std::vector<TableOutline> TablesOf(PageView& database) {
  try {
    return OutlineTables(Schema(DatabasePages(database)));
  } catch (const Unreadable&) {
    return {};  // The copy reports it.
  }
}

void CheckReload(const Patterns& reload, const std::vector<TableOutline>& tables, const Verdicts& verdicts) {
  try {
    CheckNames({.include = reload}, tables, {});
  } catch (const Error& error) {
    const std::string text = ReplaceAll(error.what(), "the filter names", "the reload names");
    throw Error(error.fault(), text.substr(0, text.find("For a table that")));
  }
  for (const std::string& name : reload.tables) {
    if (name.contains('*') || verdicts.Passes(name, name)) continue;
    throw Error(
        Fault::kUsage,
        OnOneLine(fmt::format("the replica's filter leaves out {}, by its name or as its status says", name)),
        "change the filter, and restart it");
  }
}

// Those whose rows format 1 left out, as the daemon's SQLite could not parse their definitions or indexes.
Patterns UnparsableTables(PageView& database) {
  Patterns tables;
  try {
    const Schema schema((DatabasePages(database)));
    for (const SchemaObject& table : schema.objects()) {
      if (table.kind != SchemaChange::kTable) continue;
      try {
        Connection scratch = OpenScratchDatabase();
        RunWithStandIns(scratch, table.sql);
        for (const SchemaObject* index : table.indexes) RunWithStandIns(scratch, index->sql);
        if (WithoutDigitSeparators(table.sql) == table.sql) continue;
      } catch (const SqliteError&) {
        // It is one of them.
      }
      tables.tables.insert(FoldName(table.subject()));
    }
  } catch (const Unreadable&) {
    // Describing it has reported that.
  }
  return tables;
}

}  // namespace

ChangeFeed::ChangeFeed(RowCache& cache, std::shared_ptr<Log> log, RowReader::Options options,
                       TableFilter filter, CommitSink& sink, Callback interrupt)
    : log_(std::move(log)),
      sink_(sink),
      interrupt_(std::move(interrupt)),
      rows_(cache, log_, std::move(options),
            [this](std::string_view, std::uint64_t, std::uint64_t) { interrupt_(); }),
      filter_(std::move(filter)),
      filtered_(filter_.verdicts(), sink) {
  if (log_->settled().commit.lsa == Lsa())
    throw Error(Fault::kUnreachable, "the node's log has no commit yet");
}

void ChangeFeed::Seek(const Commit& commit) {
  const Lsa place = rows_.history().PlaceAfter(commit);
  rows_.Seek(place);
  start_ = commit;
  last_ = {place == commit.lsa ? commit.position() : log_->settled().lineage->Position(place), rows_.chain(),
           commit.time};
}

void ChangeFeed::StartConsumer(const Commit& after) {
  Seek(after);
  is_consumer_ = true;
  check_consumer_ = filter_.verdicts().filter() != TableFilter();
  if (check_consumer_) CheckFilter();
}

void ChangeFeed::StartAfter(EpochLsa position) { StartConsumer(CommitByPosition(rows_.history(), position)); }

void ChangeFeed::StartAt(std::optional<WallTime> since) {
  StartConsumer(CommitBeforeTime(rows_.history(), since));
  if (since && start_.lsa == log_->settled().commit.lsa) since_ = *since;
}

void ChangeFeed::Resume(const ChangeCursor& cursor, const Names& held, FeedFilter::Recall recall) {
  const LogState state = log_->settled();
  filter_.Resume(cursor.position.lsa, FilterMemory::Decode(cursor.memory), held, recall);
  of_format_1_ = cursor.of_format_1;
  if (cursor.database_id == 0) {
    copy_ = {state.end.lsa};
    return;
  }
  if (cursor.database_id != state.lineage->database_id) {
    throw Error(Fault::kRefused, "the source is another database than the one that was copied",
                "point --follow at the right node, or start afresh");
  }
  try {
    Seek(CommitByPosition(rows_.history(), cursor.position));
    if (last_.position != cursor.position || last_.chain != cursor.chain)
      throw Error(Fault::kUsage, "this node has another commit there");
    if (recall == FeedFilter::Recall::kTrusted) return;
    held_ = held;
    copy_ = {last_.position.lsa, CommitMark::kCopy, false};
  } catch (const Error& error) {
    const bool same_epoch = cursor.position.epoch == state.lineage->current().number;
    if (error.fault() == Fault::kNotKept) {
      copy_ = {cursor.position.lsa};
    } else if (error.fault() != Fault::kRefused && error.fault() != Fault::kUsage) {
      throw;
    } else if (same_epoch) {
      throw Error(Fault::kRefused,
                  fmt::format("the source's log differs from the one that was copied, at {}",
                              ToString(cursor.position)),
                  fmt::format("it may have been rolled back: {} helps to choose the node whose data is "
                              "right; if that is the source, move the copy away and restart what makes it",
                              StatusCommandFor()));
    } else {
      const Lsa fork = state.lineage->EndOfEpoch(cursor.position.epoch).value_or(cursor.position.lsa);
      copy_ = {std::min({fork, cursor.position.lsa, state.end.lsa}), CommitMark::kRewound};
      filter_.Rewind(copy_->from);
    }
  }
}

void ChangeFeed::StartAtOldestState() {
  const History& history = rows_.history();
  const std::optional<Commit> first = history.OldestCommit();
  const std::vector<Snapshot> snapshots = history.folder.snapshots().List();
  if (first && first->kind == CommitKind::kRebased && history.PlaceAfter(*first) == first->lsa &&
      rows_.ReadinessAt(first->lsa) != RowReader::Readiness::kNever) {
    Seek(*first);
  } else if (!snapshots.empty() && snapshots.front().end.lsa <= log_->settled().end.lsa) {
    Seek(snapshots.front().end);
  } else {
    throw Error(Fault::kUnreachable, "the node has no snapshot yet");
  }
  DescribeStart();
}

void ChangeFeed::Reload(const Patterns& tables) {
  reload_ = tables;
  if (!copy_) copy_ = {last_.position.lsa, CommitMark::kCopy, false};
}

std::optional<WallTime> ChangeFeed::waiting_since() const {
  if (copy_) return copy_->since;
  return rows_.in_hand() != nullptr ? std::optional(rows_.in_hand()->time) : std::nullopt;
}

ChangeFeed::Pumped ChangeFeed::Pump() {
  const Instant deadline = Now() + kPumpTime;
  if ((check_consumer_ && !CheckConsumer()) || (describe_start_ && !SendStart()) ||
      (copy_ && !MakePendingCopy()))
    return Pumped::kWaiting;
  for (unsigned count = 1; const Commit* commit = rows_.Peek(); ++count) {
    if (count % 16 == 0 && Now() > deadline) return Pumped::kMore;
    const auto readiness =
        commit->kind == CommitKind::kRebased ? RowReader::Readiness::kNever : rows_.Prepare();
    if (readiness == RowReader::Readiness::kLater) return Pumped::kWaiting;
    if (readiness == RowReader::Readiness::kNever) {
      copy_ = {.from = commit->lsa, .since = commit->time};
      return Pumped::kMore;
    }
    Deliver(Commit(*commit));
  }
  return Pumped::kAtEnd;
}

bool ChangeFeed::CheckConsumer() {
  // The names may be those of any kept commit, the last too.
  if (rows_.ReadinessAt(log_->settled().commit.lsa) == RowReader::Readiness::kLater) return false;
  filter_.SkipTo(rows_.history(), start_);
  filter_.NoteVerdicts();
  check_consumer_ = false;
  return true;
}

bool ChangeFeed::SendStart() {
  // A whole copy makes every object anew.
  const auto readiness =
      copy_ && copy_->whole ? RowReader::Readiness::kNever : rows_.ReadinessAt(last_.position.lsa);
  if (readiness == RowReader::Readiness::kLater) return false;
  if (readiness == RowReader::Readiness::kReady) {
    PageView& database = rows_.DatabaseAt(start_);
    sink_.Begin(last_);
    DescribeSchema(database, sink_);
    sink_.Commit();
    if (const Patterns lacking = of_format_1_ ? UnparsableTables(database) : Patterns(); !lacking.empty())
      Reload(lacking);
  }
  describe_start_ = false;
  return true;
}

void ChangeFeed::Deliver(const Commit& commit) {
  IgnoringSink nowhere;
  std::optional<FilteredSink> learning;
  if (commit.time < since_) {
    learning.emplace(filter_.verdicts(), nowhere);
  } else {
    since_ = {};
  }
  CommitSink& sink = learning ? nowhere : sink_;
  FilteredSink& filtered = learning ? *learning : filtered_;
  const CommitMark mark{commit.position(), rows_.chain(), commit.time,
                        commit.kind == CommitKind::kMerged ? CommitMark::kMerged : CommitMark::kOrdinary};
  filter_.Approach(commit.lsa);
  // Opening a view may take long or fail, and is best over before the commit has begun.
  bool begun = false;
  const auto begin = [&] {
    if (!std::exchange(begun, true)) sink.Begin(mark);
  };
  rows_.Take([&](RecordType, std::string_view payload) {
    begin();
    interrupt_();
    parser_.Feed(payload, filtered);
  });
  begin();
  const FilteredSink::Outcome outcome = filtered.EndCommit();
  if (!outcome.to_copy.empty() && !learning) {
    SendTables(
        rows_.DatabaseAt(commit),
        [&](const std::string& subject) { return outcome.to_copy.contains(FoldName(subject)); }, false);
  }
  last_ = mark;
  EndCommit(sink, outcome.migrated);
}

void ChangeFeed::EndCommit(CommitSink& sink, bool verdicts_changed) {
  if (verdicts_changed) {
    sink.Remember(filter_.verdicts().memory().Encode());
    filter_.NoteVerdicts();
  }
  sink.Commit();
}

bool ChangeFeed::MakePendingCopy() {
  const History& history = rows_.history();
  std::shared_ptr<const void> pin = history.pin({});
  const LogState flushed = log_->settled();
  const bool kept = copy_->from > history.folder.log().Segments().front();
  const auto readiness = kept ? rows_.ReadinessAt(copy_->from) : RowReader::Readiness::kNever;
  // A filter is held against the latest tables too.
  if (readiness == RowReader::Readiness::kLater ||
      (!filter_.accepted() && rows_.ReadinessAt(flushed.commit.lsa) == RowReader::Readiness::kLater))
    return false;
  std::optional<Commit> commit;
  if (readiness == RowReader::Readiness::kReady) commit = history.CommitBy(copy_->from);
  if (!commit || commit->lsa < history.folder.log().Segments().front()) {
    const std::vector<Snapshot> snapshots = history.folder.snapshots().List();
    const auto later = std::ranges::find_if(snapshots, [&](const Snapshot& each) {
      return each.end.lsa >= copy_->from && each.end.lsa <= flushed.end.lsa;
    });
    if (later == snapshots.end()) return false;
    commit = later->end;
    copy_->whole = true;
  }

  pin = history.pin(commit->lsa);
  PageView& database = rows_.DatabaseAt(*commit);
  const std::vector<TableOutline> tables = TablesOf(database);
  const std::vector<TableOutline> earlier = TablesPassedSoFar();
  filter_.SkipTo(history, *commit, tables);
  const Verdicts& verdicts = filter_.verdicts();
  CheckReload(reload_, tables, verdicts);
  Seek(*commit);
  pin = nullptr;  // The view and the reader have their files open.

  last_.kind = copy_->kind;
  last_.replaces_all = copy_->whole;
  last_.encoding = EncodingOf(database);
  sink_.Begin(last_);
  DropVanishedTables(earlier, tables);
  const auto is_wanted = [&](const std::string& subject) {
    const std::string name = FoldName(subject);
    return copy_->whole || reload_.Match(name) ||
           (held_ && (!held_->contains(name) || !verdicts.HiddenColumns(name).empty()));
  };
  SendTables(database, is_wanted, copy_->whole);
  EndCommit(sink_, true);
  copy_.reset();
  reload_ = {};
  return true;
}

// Any other reader knows what it has, and drops all of it before a whole copy.
std::vector<TableOutline> ChangeFeed::TablesPassedSoFar() {
  if (!is_consumer_) return {};
  TableHistory history = TableHistory::Load(rows_.history());
  history.Extend(rows_.history(), rows_.history().CommitBy(last_.position.lsa));
  std::vector<TableOutline> tables = history.TablesAt(last_.position.lsa);
  std::erase_if(tables, [&](const TableOutline& table) {
    return !filter_.verdicts().Passes(table.name, table.subject());
  });
  std::ranges::stable_partition(tables, &TableOutline::is_virtual);
  return tables;
}

void ChangeFeed::DropVanishedTables(const std::vector<TableOutline>& earlier,
                                    const std::vector<TableOutline>& tables) {
  Names staying;
  for (const TableOutline& table : tables) {
    if (filter_.verdicts().Passes(table.name, table.subject())) staying.insert(FoldName(table.name));
  }
  for (const TableOutline& table : earlier) {
    if (!staying.contains(FoldName(table.name))) sink_.Schema(DropOf(table));
  }
}

void ChangeFeed::SendTables(PageView& database, const SubjectTest& test, bool whole) {
  const Verdicts& verdicts = filter_.verdicts();
  ChangeParser parser;
  CopyTables(
      database,
      [&](const std::string& subject) { return verdicts.Passes(subject, subject) && test(subject); }, whole,
      [&](RecordType, std::string_view payload) {
        interrupt_();
        parser.Feed(payload, filtered_);
      });
  filtered_.EndCommit();
}

}  // namespace redoubt
