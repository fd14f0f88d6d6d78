#include "applier/history/table_history.h"

#include <map>

#include "applier/rows/filter/outlining.h"
#include "applier/rows/text.h"
#include "shared/fs/checked_file.h"
#include "shared/sqlite/header.h"

namespace redoubt {
namespace {

constexpr std::uint8_t kTableHistoryVersion = 1;
constexpr std::size_t kLaterStepsBytesMax = 8 * kMiB;

// SQLite raises the cookie with every change of schema.
bool ChangesSchemaCookie(TransactionReader& reader, std::uint32_t page_size) {
  bool changes = false;
  reader.ForEachChange([&](const PageChange& change) {
    if (change.page != 1) return;
    std::string before(page_size, '\0'), after = before;
    ApplyPageChange(change.ranges, Direction::kUndo, before);
    ApplyPageChange(change.ranges, Direction::kRedo, after);
    changes = CountersIn(before).schema != CountersIn(after).schema;
  });
  return changes;
}

}  // namespace

// Reads the schema at one commit after another, and notes the steps between.
class TableHistory::Observer {
 public:
  Observer(TableHistory& tables, const History& history) : tables_(tables), history_(history) {}

  void Forget() {
    view_ = nullptr;
    schema_ = nullptr;
  }

  // These two give false if no snapshot leads there.
  bool LookAt(const Commit& commit) {
    if (!MoveTo(commit)) return false;
    if (ReadSchema(nullptr)) tables_.Leap(commit, OutlineTables(*schema_));
    return true;
  }

  // For the commit that `reader` has in hand.
  bool Cross(const Commit& previous, TransactionReader& reader, const Commit& commit) {
    if (!(schema_ ? MoveTo(previous) : LookAt(previous))) return false;
    view_->Step(reader, commit, history_.progress, [&](PageView& earlier, std::span<const PageNumber>) {
      const std::unique_ptr<Schema> before = std::move(schema_);
      if (!ReadSchema(before.get())) return;
      if (!before) return tables_.Leap(commit, OutlineTables(*schema_));
      tables_.Add(commit, OutlineMigration(DatabasePages(earlier), *before, DatabasePages(*view_), *schema_,
                                           PairTables(*before, *schema_)));
    });
    return true;
  }

 private:
  bool MoveTo(const Commit& commit) {
    if (view_ && (view_->commit().lsa == commit.lsa || !view_->HasNewerSnapshot(history_, commit.lsa))) {
      view_->MoveTo(history_, commit);
      return true;
    }
    view_ = nullptr;
    if (history_.SnapshotsLeadingTo(history_.PlaceAfter(commit)).empty()) return false;
    view_ = HistoryView::Open(history_, commit);
    return true;
  }

  bool ReadSchema(const Schema* earlier) {
    try {
      schema_ = std::make_unique<Schema>(DatabasePages(*view_), earlier);
    } catch (const Unreadable&) {
      schema_ = nullptr;  // No rows are read under such a schema either.
    }
    return schema_ != nullptr;
  }

  TableHistory& tables_;
  const History& history_;
  std::unique_ptr<HistoryView> view_;
  std::unique_ptr<Schema> schema_;
};

TableHistory TableHistory::Load(const History& history) {
  TableHistory tables;
  const std::optional<std::string> bytes = ReadCheckedFile(*history.folder.fs, history.folder.tables_file());
  if (!bytes) return tables;
  ByteReader in(*bytes);
  const std::shared_ptr<const Lineage> lineage = history.flushed().lineage;
  if (in.Fixed<std::uint8_t>() != kTableHistoryVersion)
    throw Error(Fault::kRefused, history.folder.tables_file().native() + " has an unknown format",
                "upgrade redoubt");
  if (in.Fixed<std::uint64_t>() != lineage->database_id) return tables;

  const auto happened = [&](EpochLsa position) {
    return lineage->epochs.empty() || position.epoch < lineage->epochs.front().number ||
           lineage->Includes(position);
  };
  const EpochLsa through = TakePosition(in);
  const auto cookie = in.Fixed<std::uint32_t>();
  while (!in.empty()) {
    Step step{TakePosition(in), std::string(in.Counted())};
    if (!happened(step.position)) break;
    tables.through_ = step.position;
    tables.steps_.push_back(std::move(step));
  }
  if (!happened(through)) return tables;
  tables.through_ = through;
  tables.cookie_ = cookie;
  return tables;
}

void TableHistory::Save(const History& history) {
  std::size_t later_bytes = 0, first = steps_.size() - 1;
  while (first > 0 && (later_bytes += steps_[first].migration.size()) <= kLaterStepsBytesMax) --first;
  if (first > 0) {
    steps_[first].migration = EncodeMigration(MakingOf(TablesAt(steps_[first].position.lsa)));
    steps_.erase(steps_.begin(), steps_.begin() + first);
  }
  std::string body(1, kTableHistoryVersion);
  PutFixed(body, history.flushed().lineage->database_id);
  PutPosition(body, through_);
  PutFixed(body, *cookie_);
  for (const Step& step : steps_) {
    PutPosition(body, step.position);
    PutCounted(body, step.migration);
  }
  WriteCheckedFile(*history.folder.fs, history.folder.tables_file(), body);
}

void TableHistory::Record(const History& history, const Commit& commit) {
  TableHistory tables = Load(history);
  if (tables.through() >= commit.lsa) return;
  const std::unique_ptr<HistoryView> view = HistoryView::Open(history, commit);
  const std::uint32_t cookie = CountersIn(*view->Read(1)).schema;
  try {
    if (tables.cookie_ != cookie || history.flushed().base > tables.through()) tables.Extend(history, commit);
  } catch (const Error& error) {
    // Where the log is damaged or the disk full, the leap below must do.
    if (error.fault() == Fault::kCancelled || error.fault() == Fault::kUnreachable) throw;
  }
  try {
    tables.Leap(commit, OutlineTables(Schema(DatabasePages(*view))));
  } catch (const Unreadable&) {
    return;
  }
  tables.through_ = commit.position();
  tables.cookie_ = cookie;
  tables.Save(history);
}

void TableHistory::Extend(const History& history, const Commit& until) {
  if (!steps_.empty() && until.lsa < steps_.front().position.lsa) *this = {};
  if (until.lsa <= through()) return;
  std::shared_ptr<const void> pin = history.pin({});
  Observer observer(*this, history);
  Commit previous = history.OldestCommit().value_or(until);
  if (previous.lsa < through()) previous = history.CommitBy(through());
  const Lsa start = history.PlaceAfter(previous);
  pin = history.pin(start);
  bool readable = previous.lsa == through() || observer.LookAt(previous);

  TransactionReader reader(history.folder.log(), start);
  for (const Commit* commit = nullptr; (commit = reader.Next(until.lsa)) != nullptr; previous = *commit) {
    history.progress("reading the log", BytesBetween(start, commit->lsa), BytesBetween(start, until.lsa));
    if (commit->kind == CommitKind::kRebased) {
      observer.Forget();
      readable = observer.LookAt(*commit);
    } else if (readable && ChangesSchemaCookie(reader, commit->page_size)) {
      readable = observer.Cross(previous, reader, *commit);
    }
  }
  through_ = until.position();
  cookie_.reset();
}

void TableHistory::Add(const Commit& commit, const Migration& migration) {
  if (!migration.empty() || steps_.empty()) steps_.push_back({commit.position(), EncodeMigration(migration)});
}

void TableHistory::Leap(const Commit& commit, const std::vector<TableOutline>& tables) {
  std::map<std::string, TableOutline> unmet;
  for (TableOutline& table : TablesAt(commit.lsa)) unmet.emplace(FoldName(table.name), std::move(table));
  Migration migration = MakingOf(tables);
  for (TableStep& step : migration) {
    if (auto known = unmet.extract(FoldName(step.after->name))) step.before = std::move(known.mapped());
  }
  // A table that went may have taken the place of one just like it.
  if (unmet.empty())
    std::erase_if(migration, [](const TableStep& step) { return step.before == step.after; });
  for (auto& [name, table] : unmet) migration.push_back({std::move(table)});
  Add(commit, migration);
}

std::vector<TableOutline> TableHistory::TablesAt(Lsa lsa) const {
  std::map<std::string, TableOutline> by_name;
  for (const Step& step : steps_) {
    if (step.position.lsa > lsa) break;
    Migration migration = DecodeMigration(step.migration);
    for (const TableStep& table : migration) {
      if (table.before) by_name.erase(FoldName(table.before->name));
    }
    for (TableStep& table : migration) {
      if (!table.after) continue;
      for (ColumnOutline& column : table.after->columns) column.values_from.clear();
      std::swap(by_name[FoldName(table.after->name)], *table.after);
    }
  }
  std::vector<TableOutline> tables;
  tables.reserve(by_name.size());
  for (auto& [name, table] : by_name) tables.push_back(std::move(table));
  return tables;
}

FormerNames TableHistory::AllNames() const {
  FormerNames names;
  for (const Step& step : steps_) {
    for (const TableStep& table : DecodeMigration(step.migration)) {
      if (!table.after || !table.after->owner.empty()) continue;
      names.tables.insert(FoldName(table.after->name));
      for (const ColumnOutline& column : table.after->columns)
        names.columns.insert({FoldName(table.after->name), FoldName(column.name)});
    }
  }
  return names;
}

}  // namespace redoubt
