#include "applier/audit/conflict_checks.h"

#include <fmt/format.h>

#include <algorithm>

#include "applier/rows/decoder/table_copy.h"
#include "shared/base/units.h"
#include "shared/sqlite/header.h"

namespace redoubt {
namespace {

// An update does not write a value that it leaves alone, so a long one is compared by its length only.
constexpr std::size_t kComparedBytesMax = kKiB;
// About what the checks of one dropped table may add to the file.
constexpr std::uint64_t kTableChecksBytesMax = 64 * kMiB, kRowCheckBytes = 200;

}  // namespace

// Checks each row of a copy of a table.
class ConflictChecks::RowsOfTable final : public ChangeSink {
 public:
  explicit RowsOfTable(ConflictChecks& checks) : checks_(checks) {}

  void Schema(const SchemaChange&) override {}
  void Table(const TableLayout& table) override { checks_.Table(table); }
  void Row(const RowChange& row) override { checks_.CheckRow({RowAction::kDelete, row.rowid, row.new_row}); }

 private:
  ConflictChecks& checks_;
};

void ConflictChecks::Begin(const CommitMark& commit) {
  writer_.Begin(commit);
  before_ = after_ = nullptr;
  messages_.clear();
  columns_counted_.clear();
  greatest_inserted_.clear();
}

void ConflictChecks::Preview(PageView& before, PageView& after) {
  if (before.page_count() == 0 || after.page_count() == 0) return;
  before_ = &before;
  after_ = &after;
  try {
    const DatabasePages was(before), is(after);
    if (CountersIn(*before.Read(1)).schema != CountersIn(*after.Read(1)).schema) CheckMigration(was, is);
    for (const auto& [name, field] : {std::pair{"user_version", &DatabasePages::user_version},
                                      {"application_id", &DatabasePages::application_id}}) {
      if ((was.*field)() == (is.*field)()) continue;
      Require(name, "it has changed", fmt::format("SELECT {0}={1} FROM pragma_{0}", name, (was.*field)()));
    }
  } catch (const Unreadable&) {
    Require("sqlite_schema", "it could not be read, so nothing can be compared", "0");
  }
}

void ConflictChecks::CheckMigration(const DatabasePages& before, const DatabasePages& after) {
  const redoubt::Schema was(before), is(after, &was);
  const SchemaPlan plan = PlanMigration(was, is);
  for (const SchemaChange& change : plan.before_rows) {
    if (!change.IsOfTable()) CheckDefinition(*was.Find(change.name, change.object == SchemaChange::kTrigger));
  }
  for (const PlannedTable& table : plan.tables) {
    if (table.before == nullptr || (table.kept && table.before->sql == table.after->sql)) continue;
    const bool loses_values = !table.kept || (table.alter && table.alter->moves_fields);
    if (loses_values && table.before->kind == SchemaChange::kTable) CheckAllRows(before, was, *table.before);
    CheckDefinition(*table.before);
  }
}

void ConflictChecks::CheckDefinition(const SchemaObject& object) {
  Require(object.name, "its definition has changed or gone",
          fmt::format("SELECT 1 FROM sqlite_master WHERE name={} AND sql={}", QuoteText(object.name),
                      QuoteText(object.sql)));
}

void ConflictChecks::CheckAllRows(const DatabasePages& pages, const redoubt::Schema& schema,
                                  const SchemaObject& table) {
  const TableShape* const shape = schema.TryShapeOf(table);
  std::uint64_t rows = 0, bytes = 0;
  const auto measure = [&](const Cell& cell, StoredRecord&) {
    ++rows;
    bytes += kRowCheckBytes + 2 * cell.size;
  };
  if (shape == nullptr ||
      !ForEachRow(pages, table.root, shape->layout().rowid != RowidAccess::kNone, measure).empty() ||
      bytes > kTableChecksBytesMax) {
    return Require(table.name, "the commit drops its values, which are too many to compare or unreadable",
                   "0");
  }
  Require(table.name, "the commit drops its values, and rows have come or gone",
          fmt::format("SELECT count(*)={} FROM {}", rows, QuoteName(table.name)));
  RowsOfTable each_row(*this);
  ChangeParser parser;
  ChangeEncoder encoder([&](RecordType, std::string_view payload) { parser.Feed(payload, each_row); });
  ReloadTable(pages, schema, table, encoder);
  encoder.Flush();
}

void ConflictChecks::Schema(const SchemaChange& change) {
  // A table that was made afresh is empty by now. Any other is reloaded because it could not be decoded.
  if (change.action == SchemaChange::kReload && !change.sql.empty()) {
    Require(change.name, "the commit replaces all of its rows, which cannot be compared",
            fmt::format("SELECT count(*)=0 FROM {}", QuoteName(change.name)));
  }
  if (change.action == SchemaChange::kSet && change.object == SchemaChange::kTable && before_ != nullptr)
    CheckCounter(change);
  writer_.Schema(change);
}

// Setting an AUTOINCREMENT counter back would give keys out twice.
void ConflictChecks::CheckCounter(const SchemaChange& change) {
  std::vector<std::string> known = {"0", std::to_string(greatest_inserted_[change.name])};
  try {
    const DatabasePages old_pages(*before_), new_pages(*after_);
    const redoubt::Schema was(old_pages), is(new_pages, &was);
    const auto add = [&](const DatabasePages& pages, const redoubt::Schema& schema,
                         const SchemaObject* table) {
      if (table == nullptr) return;
      const Sequences sequences(pages, schema.sequence_root());
      std::ranges::copy(sequences.Of(Sequences::LiteralOf(table->name)), std::back_inserter(known));
    };
    for (const TablePair& table : PairTables(was, is)) {
      if (table.after == nullptr || table.after->name != change.name) continue;
      add(old_pages, was, table.before);
      add(new_pages, is, table.after);
    }
  } catch (const Unreadable&) {
    return;  // Preview has stopped the commit.
  }
  Require(change.name, "its AUTOINCREMENT counter has gone further",
          fmt::format("SELECT count(*)=0 FROM sqlite_sequence WHERE name={} AND seq>max({})",
                      QuoteText(change.name), fmt::join(known, ",")));
}

void ConflictChecks::Table(const TableLayout& table) {
  table_ = &table;
  writer_.Table(table);
}

void ConflictChecks::Row(const RowChange& change) {
  if (change.action == RowAction::kDelete || change.action == RowAction::kVacate) CheckColumnCount();
  // A refill follows its own vacate, and an insert is refused by the key that it would take.
  if (HasOldRow(change.action) && change.action != RowAction::kRefill) CheckRow(change);
  if (change.action == RowAction::kInsert && table_->rowid == RowidAccess::kKeyColumn) {
    std::int64_t& greatest = greatest_inserted_[table_->name];
    greatest = std::max(greatest, change.rowid);
  }
  writer_.Row(change);
}

// The row goes with the values of any column that was added since.
void ConflictChecks::CheckColumnCount() {
  if (!columns_counted_.insert(table_->name).second) return;
  const auto count =
      std::ranges::count_if(table_->columns, [](const Column& each) { return !each.Is(Column::kGenerated); });
  Require(table_->name, "it has other columns now, or is gone",
          fmt::format("SELECT count(*)={} FROM pragma_table_info({})", count, QuoteText(table_->name)));
}

void ConflictChecks::CheckRow(const RowChange& change) {
  const bool keyed = table_->IsKeyed(change.old_row);
  std::vector<std::size_t> compared;
  for (std::size_t i = 0; i < table_->columns.size(); ++i) {
    const Column& column = table_->columns[i];
    if (!column.Is(Column::kGenerated) && !(keyed && column.Is(Column::kKey)) &&
        change.old_row[i].type != Value::kOmitted)
      compared.push_back(i);
  }
  const auto compare = [&](const TextOut& out, std::size_t i) {
    const Value& value = change.old_row[i];
    // An old shell takes a bare name that is no column's for a string.
    const std::string column =
        SqlWriter::ForShell(QuoteName(table_->name) + "." + QuoteName(table_->columns[i].name));
    if (change.action == RowAction::kUpdate && value.bytes.size() > kComparedBytesMax &&
        value == change.new_row[i])
      return out(fmt::format("length(CAST({} AS BLOB))={}", column, value.bytes.size()));
    out(column);
    out(value.type == Value::kText ? " COLLATE binary IS " : " IS ");
    WriteLiteral(out, value, table_->encoding);
  };
  Require(table_->name, "a row has changed or gone", [&](const TextOut& out) {
    out("SELECT ");
    if (compared.empty()) out("1");
    if (!compared.empty())
      WriteConjunction(out, compared.size(), [&](std::size_t term) { compare(out, compared[term]); });
    writer_.WriteRowSource(out, change);
  });
}

void ConflictChecks::Require(std::string_view subject, std::string_view otherwise,
                             const std::string& condition) {
  Require(subject, otherwise, [&](const TextOut& out) { out(SqlWriter::ForShell(condition)); });
}

void ConflictChecks::Require(std::string_view subject, std::string_view otherwise,
                             const SqlWriter::Text& condition) {
  const std::string message = QuoteName(fmt::format("conflict in {}: {}", OnOneLine(subject), otherwise));
  if (messages_.insert(message).second) {
    writer_.Aside([&](const TextOut& out) {
      out(fmt::format("CREATE TEMP TABLE IF NOT EXISTS {0}(x CONSTRAINT {0} CHECK(0))", message));
    });
  }
  writer_.Aside([&](const TextOut& out) {
    out(fmt::format("INSERT INTO temp.{} SELECT 1 WHERE (", message));
    condition(out);
    out(") IS NOT 1");
  });
}

}  // namespace redoubt
