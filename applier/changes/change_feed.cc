#include "applier/changes/change_feed.h"

#include <fmt/format.h>

#include <algorithm>
#include "applier/rows/text.h"
#include "shared/log/log_queries.h"
#include "shared/log/moments.h"

namespace redoubt {
namespace {

constexpr Duration kPumpTime = 50ms;

class RebuiltPages : public PageView {
 public:
  RebuiltPages(File& file, const Commit& commit) : file_(file), commit_(commit) {}

  std::uint32_t page_size() const override { return commit_.page_size; }
  PageNumber page_count() const override { return commit_.page_count; }
  PageImage Read(PageNumber page) override {
    auto image = std::make_shared<std::string>(page_size(), '\0');
    if (page != 0) file_.ReadAt((page - std::uint64_t{1}) * page_size(), *image);
    return image;
  }

 private:
  File& file_;
  const Commit& commit_;
};

class TableNames final : public ChangeSink {
 public:
  explicit TableNames(std::map<std::string, std::string>& tables) : tables_(tables) {}

  void Schema(const SchemaChange& change) override {
    if (change.IsOfTable() && !change.former_subject.empty())
      tables_.try_emplace(change.former_subject, change.former_subject);
  }
  void Table(const TableLayout&) override {}
  void Row(const RowChange&) override {}

 private:
  std::map<std::string, std::string>& tables_;
};

CommitMark MarkOf(const Commit& commit, std::uint64_t chain) {
  return {commit.position(), chain, commit.time,
          commit.kind == CommitKind::kMerged ? CommitMark::kMerged : CommitMark::kOrdinary};
}

// Passes on the schema changes of the kept commits between two LSAs.
void ReadSchemaHistory(const LogFolder& log, Lsa after, Lsa until, ChangeSink& sink,
                       const Callback& after_each) {
  ChangeParser parser;
  TransactionReader reader(log, log.Segments().front());
  while (const Commit* commit = after < until ? reader.Next(until) : nullptr) {
    if (commit->lsa <= after) continue;
    reader.ForEachRecord({RecordType::kSchemaChange},
                         [&](const Record& record) { parser.Feed(record.payload, sink); });
    after_each();
  }
}

}  // namespace

ChangeFeed::ChangeFeed(Store& store, Rebuilder rebuild, TableFilter filter, CommitSink& sink,
                       Callback interrupt)
    : store_(store),
      log_(store.RequireLog()),
      rebuild_(std::move(rebuild)),
      sink_(sink),
      interrupt_(std::move(interrupt)) {
  filtered_.emplace(std::move(filter), sink_);
  if (log_->flushed().commit.lsa == Lsa())
    throw Error(Fault::kUnreachable, "the node's log has no commit yet");
}

void ChangeFeed::Seek(EpochLsa position, std::uint64_t chain) {
  const LogState state = log_->flushed();
  const std::string name = ToString(position);
  const bool one_epoch =
      position.epoch == state.lineage->current().number && state.lineage->epochs.size() == 1;
  if (!state.lineage->Includes(position) && !one_epoch) {
    throw Error(Fault::kRefused,
                fmt::format("{} is on an abandoned epoch: a promotion has left that commit behind", name),
                "undo what came of it, and start again from an earlier commit");
  }
  if (position.epoch > state.lineage->current().number || position.lsa > state.end.lsa) {
    throw Error(Fault::kUnreachable,
                fmt::format("{} is past the end of this node's log, {}", name, ToString(state.position())));
  }
  std::optional<Commit> commit;
  try {
    if (state.lineage->Includes(position)) commit = CommitAt(log_->folder(), position.lsa);
  } catch (const Error& error) {
    if (error.fault() == Fault::kNotKept) {
      throw Error(Fault::kNotKept, fmt::format("{} is no longer kept in the log", name),
                  "start afresh, and name the consumer so that the log is kept for it");
    }
    if (error.fault() != Fault::kUsage) throw;
  }
  if (!commit || commit->epoch != position.epoch) {
    throw Error(Fault::kUsage, fmt::format("{} is not a commit boundary", name),
                "give the lsa of a commit or a heartbeat of the stream");
  }
  reader_.emplace(log_->folder(), position.lsa);
  last_ = MarkOf(*commit, reader_->chain());
  if (chain != 0 && chain != last_.chain)
    throw Error(Fault::kUsage, fmt::format("this node has another commit at {}", name));
}

void ChangeFeed::LearnRenames(Lsa after, Lsa until) {
  if (filtered_->filter().exclude.empty()) return;
  IgnoringSink nowhere;
  FilteredSink learner(filtered_->filter(), nowhere);
  ReadSchemaHistory(log_->folder(), after, until, learner, [&] {
    learner.EndCommit();
    interrupt_();
  });
  filtered_.emplace(learner.filter(), sink_);
}

void ChangeFeed::CheckNames(const TableFilter& filter, std::map<std::string, std::string> tables) {
  try {
    filter.CheckNames(tables);
  } catch (const Error&) {
    TableNames former(tables);
    ReadSchemaHistory(log_->folder(), {}, log_->flushed().end.lsa, former, interrupt_);
    filter.CheckNames(tables);
  }
}

// An excluded table may have been renamed where this reader could not see it. Then it is not to be found.
void ChangeFeed::CheckExclusions(const std::map<std::string, std::string>& tables) {
  std::set<std::string> present;
  for (const auto& [name, subject] : tables) present.insert(FoldName(subject));
  TableFilter known = filtered_->filter();
  std::erase_if(known.renamed, [&](const auto& entry) {
    return !present.contains(entry.first) && entry.first != TableFilter::DroppedKey(entry.second);
  });
  filtered_.emplace(known, sink_);
  known.include.clear();
  known.CheckNames(tables);
}

void ChangeFeed::StartAfter(EpochLsa position) {
  Seek(position, 0);
  LearnRenames({}, position.lsa);
}

void ChangeFeed::StartAt(std::optional<WallTime> since) {
  const LogFolder& folder = log_->folder();
  const std::vector<Lsa> segments = folder.Segments();
  Lsa from = segments.front();
  if (since) {
    const LogState flushed = log_->flushed();
    const MomentMatches matches = FindMoment(folder, flushed, *since - 1us);
    const Commit gone = StateAtSegment(folder, from).commit;
    if (!matches.commits.empty()) {
      skip_through_ = matches.commits.front().lsa;  // Of several, the one that leaves out least.
    } else if (matches.at_end) {
      skip_through_ = matches.at_end->lsa;
      since_ = *since;
    } else if (gone.lsa != Lsa() && gone.time >= *since) {
      throw Error(Fault::kNotKept,
                  fmt::format("the commits up to {} are no longer kept", FormatTime(gone.time)),
                  "choose a later time");
    }
    for (auto segment = segments.rbegin(); segment != segments.rend(); ++segment) {
      if (*segment > skip_through_ || StateAtSegment(folder, *segment).in_transaction) continue;
      from = *segment;
      break;
    }
    LearnRenames({}, from);
  }
  reader_.emplace(folder, from);
}

void ChangeFeed::Resume(const ChangeCursor& cursor) {
  const LogState state = log_->flushed();
  if (cursor.database_id == 0) {
    copy_ = {state.end.lsa};
    return;
  }
  if (cursor.database_id != state.lineage->database_id) {
    throw Error(Fault::kRefused, "the source is another database than the one that was copied",
                "point --follow at the right node, or start afresh");
  }
  try {
    Seek(cursor.position, cursor.chain);
  } catch (const Error& error) {
    const bool same_epoch = cursor.position.epoch == state.lineage->current().number;
    if (error.fault() == Fault::kNotKept) {
      copy_ = {cursor.position.lsa};
    } else if (error.fault() != Fault::kRefused && error.fault() != Fault::kUsage) {
      throw;
    } else if (same_epoch) {
      throw Error(
          Fault::kRefused,
          fmt::format("the source's log differs from the one that was copied, at {}",
                      ToString(cursor.position)),
          "it may have been rolled back: run `redoubt promote --force` on the node whose data is right");
    } else {
      const Lsa fork = state.lineage->EndOfEpoch(cursor.position.epoch).value_or(cursor.position.lsa);
      copy_ = {std::min({fork, cursor.position.lsa, state.end.lsa}), CommitMark::kRewound};
    }
  }
}

void ChangeFeed::StartAtOldestState() {
  const LogFolder& folder = log_->folder();
  TransactionReader reader(folder, folder.Segments().front());
  const Commit* const first = reader.Next(log_->flushed().end.lsa);
  if (first != nullptr && first->kind == CommitKind::kRebased) {
    Seek(first->position(), 0);
  } else if (const auto snapshots = store_.folder().snapshots().List(); !snapshots.empty()) {
    Seek(snapshots.front().end.position(), 0);
  } else {
    throw Error(Fault::kUnreachable, "the node has no snapshot yet");
  }
  sink_.Begin(last_);
  sink_.Remember(filtered_->filter().renamed);
  sink_.Commit();
}

void ChangeFeed::Reload(SubjectTest test,
                        std::function<void(const std::map<std::string, std::string>&)> check) {
  reload_ = std::move(test);
  check_ = std::move(check);
  if (!copy_) copy_ = {last_.position.lsa, CommitMark::kCopy, false};
}

bool ChangeFeed::Pump() {
  const Lsa end = log_->flushed().end.lsa;
  const Instant deadline = Now() + kPumpTime;
  if (copy_) return MakePendingCopy();
  for (unsigned count = 1; const Commit* commit = reader_->Next(end); ++count) {
    if (commit->kind == CommitKind::kRebased && last_.position.lsa != Lsa() && !IsTooEarly(*commit)) {
      copy_ = {commit->lsa};
      return true;
    }
    Deliver(*commit);
    if (copy_ || (count % 32 == 0 && Now() > deadline)) return true;
  }
  return false;
}

void ChangeFeed::Deliver(const Commit& commit) {
  last_ = MarkOf(commit, reader_->chain());
  const auto read = [&](std::initializer_list<RecordType> types, ChangeSink& sink) {
    reader_->ForEachRecord(types, [&](const Record& record) {
      interrupt_();
      parser_.Feed(record.payload, sink);
    });
  };
  if (IsTooEarly(commit)) {
    IgnoringSink nowhere;
    FilteredSink learner(filtered_->filter(), nowhere);
    read({RecordType::kSchemaChange}, learner);
    learner.EndCommit();
    filtered_.emplace(learner.filter(), sink_);
    return;
  }

  since_ = {};
  sink_.Begin(last_);
  read({RecordType::kRowChange, RecordType::kSchemaChange}, *filtered_);
  if (const std::set<std::string> arrived = filtered_->EndCommit(); !arrived.empty()) {
    if (store_.folder().SnapshotsFor(commit.lsa).empty()) {
      copy_ = {commit.lsa};
    } else {
      WithDatabaseAt(commit, [&](PageView& database) {
        SendTables(
            database, [&](const std::string& subject) { return arrived.contains(FoldName(subject)); }, false);
      });
    }
  }
  sink_.Remember(filtered_->filter().renamed);
  sink_.Commit();
}

bool ChangeFeed::MakePendingCopy() {
  const DataFolder& folder = store_.folder();
  const Store::Pin pin = store_.PinLog({});
  const LogState flushed = log_->flushed();
  std::optional<Commit> commit;
  if (const auto state = AnalyzeLog(folder.log(), copy_->from);
      state && !folder.SnapshotsFor(state->commit.lsa).empty()) {
    commit = state->commit;
  } else {
    const std::vector<Snapshot> snapshots = folder.snapshots().List();
    const auto later = std::ranges::find_if(snapshots, [&](const Snapshot& each) {
      return each.end.lsa > copy_->from && each.end.lsa <= flushed.end.lsa;
    });
    if (later == snapshots.end()) return false;
    commit = later->end;
    copy_->whole = true;
  }

  // A rewind may have taken back a later rename, so the earlier ones count again.
  LearnRenames(copy_->kind == CommitMark::kRewound ? Lsa() : copy_->from, commit->lsa);
  reader_.emplace(folder.log(), commit->lsa);
  last_ = {commit->position(), reader_->chain(), commit->time, copy_->kind, copy_->whole};
  WithDatabaseAt(*commit, [&](PageView& database) {
    const std::map<std::string, std::string> tables = ListTables(database);
    if (check_) check_(tables);
    if (copy_->whole) CheckExclusions(tables);
    last_.encoding = EncodingOf(database);
    sink_.Begin(last_);
    SendTables(database, copy_->whole ? [](const std::string&) { return true; } : reload_, copy_->whole);
    sink_.Remember(filtered_->filter().renamed);
    sink_.Commit();
  });
  copy_.reset();
  check_ = nullptr;
  return true;
}

void ChangeFeed::WithDatabaseAt(const Commit& commit, const std::function<void(PageView&)>& use) {
  PendingFile scratch(store_.fs(), store_.NewScratchPath("copy"));
  {
    const Store::Pin pin = store_.PinLog({});
    rebuild_(commit, scratch.file(), [&](std::string_view, std::uint64_t, std::uint64_t) { interrupt_(); });
  }
  RebuiltPages pages(scratch.file(), commit);
  use(pages);
}

void ChangeFeed::SendTables(PageView& database, const SubjectTest& test, bool whole) {
  const TableFilter& filter = filtered_->filter();
  FilteredSink chosen(filter, sink_);  // For views that span chosen tables and others.
  ChangeParser parser;
  CopyTables(
      database, [&](const std::string& subject) { return filter.Chooses(subject) && test(subject); }, whole,
      [&](RecordType, std::string_view payload) {
        interrupt_();
        parser.Feed(payload, chosen);
      });
}

}  // namespace redoubt
