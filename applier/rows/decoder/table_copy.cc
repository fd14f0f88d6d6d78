#include "applier/rows/decoder/table_copy.h"

#include <fmt/format.h>

#include <charconv>

#include "applier/rows/decoder/table_row.h"
#include "applier/rows/text.h"

namespace redoubt {
namespace {

std::optional<std::int64_t> SoleCounter(const Sequences::Values& values) {
  if (values.size() != 1) return std::nullopt;
  std::int64_t counter = 0;
  const char* const end = values[0].data() + values[0].size();
  return std::from_chars(values[0].data(), end, counter).ptr == end ? std::optional(counter) : std::nullopt;
}

// `change` is the pattern for each statement.
void ReplaceSequenceRows(SchemaChange change, const std::string& literal, const Sequences::Values& values,
                         ChangeEncoder& out) {
  change.sql = std::string(kClearSequenceSql) + literal;
  out.Schema(change);
  for (const std::string& value : values) {
    change.sql = fmt::format("INSERT INTO sqlite_sequence VALUES ({}, {})", literal, value);
    out.Schema(change);
  }
}

}  // namespace

void CopyTables(PageView& database, const SubjectTest& wanted, bool whole, const EmitPayload& emit) {
  ChangeEncoder out(emit);
  try {
    const DatabasePages pages(database);
    const Schema schema(pages);
    const SchemaPlan plan = PlanReplacement(schema, wanted, whole);
    const Sequences sequences(pages, schema.sequence_root());
    for (const SchemaChange& change : plan.before_rows) out.Schema(change);
    for (const PlannedTable& table : plan.tables) {
      if (table.after == nullptr || table.after->kind != SchemaChange::kTable) continue;
      const std::optional<std::int64_t> greatest = ReloadTable(pages, schema, *table.after, out);
      SetSequence(schema, *table.after, {}, greatest, sequences.Of(Sequences::LiteralOf(table.after->name)),
                  out);
    }
    for (const std::string& literal : sequences.Literals()) {
      if (whole && TableOfSequence(schema, literal) == nullptr)
        SetStraySequence(literal, sequences.Of(literal), out);
    }
    for (const SchemaChange& change : plan.after_rows) out.Schema(change);
    if (whole) SetHeaderFields(nullptr, pages, out);
  } catch (const Unreadable& error) {
    ReportUnreadableSchema(error, out);
  }
  out.Flush();
}

void DescribeSchema(PageView& database, CommitSink& sink) {
  using enum SchemaChange::Object;
  std::optional<Schema> schema;
  try {
    schema.emplace(DatabasePages(database));
  } catch (const Unreadable&) {
    return;  // The next commit copies all tables, or reports it.
  }
  for (const auto kind : {kTable, kVirtualTable, kIndex, kView, kTrigger}) {
    for (const SchemaObject& object : schema->objects()) {
      if (object.kind == kind) sink.Existing(CreationOf(object));
    }
  }
}

TextEncoding EncodingOf(PageView& database) {
  try {
    return DatabasePages(database).encoding();
  } catch (const Unreadable&) {
    return TextEncoding::kUtf8;  // A copy reports it.
  }
}

SchemaChange ReloadOf(const SchemaObject& table) {
  return ChangeOfTable(SchemaChange::kReload, {&table, &table}, "DELETE FROM " + QuoteName(table.name));
}

std::optional<std::int64_t> ReloadTable(const DatabasePages& pages, const Schema& schema,
                                        const SchemaObject& table, ChangeEncoder& out) {
  SchemaChange reload = ReloadOf(table);
  std::optional<std::int64_t> greatest;
  try {
    schema.ShapeOf(table);
  } catch (const Unreadable& error) {
    reload.sql.clear();  // The table was never made.
    reload.problem = error.what();
    out.Schema(reload);
    return greatest;
  }
  TableShape& shape = *table.shape;
  const auto write_rows = [&] {
    out.Schema(reload);
    out.Table(shape.layout());
    return ForEachRow(pages, table.root, shape.layout().rowid != RowidAccess::kNone,
                      [&](const Cell& cell, StoredRecord& record) {
                        out.StartRow(RowAction::kInsert, cell.rowid);
                        TableRow(shape, record).PutAll(out);
                        greatest = cell.rowid;
                      });
  };
  // Damage shows only on the way, and is rare enough to start over for.
  reload.problem = write_rows();
  if (!reload.problem.empty()) write_rows();
  return greatest;
}

void SetSequence(const Schema& schema, const SchemaObject& table, Sequences::Values earlier,
                 std::optional<std::int64_t> greatest_inserted, const Sequences::Values& now,
                 ChangeEncoder& out) {
  if (!greatest_inserted && earlier == now) return;
  const TableShape* shape = schema.TryShapeOf(table);
  if (shape == nullptr || (!shape->autoincrements() && earlier == now)) return;
  const std::string name = Sequences::LiteralOf(table.name);
  SchemaChange change = ChangeOfTable(SchemaChange::kSet, {&table, &table}, "");
  const auto is_usual = [](const Sequences::Values& values) { return values.empty() || SoleCounter(values); };
  if (!shape->autoincrements() || !is_usual(earlier) || !is_usual(now))
    return ReplaceSequenceRows(change, name, now, out);

  if (greatest_inserted)
    earlier = {std::to_string(std::max(SoleCounter(earlier).value_or(0), *greatest_inserted))};
  if (earlier == now) return;
  change.sql = now.empty() ? "DELETE FROM sqlite_sequence WHERE name = " + name
               : earlier.empty()
                   ? fmt::format("INSERT INTO sqlite_sequence VALUES ({}, {})", name, now[0])
                   : fmt::format("UPDATE sqlite_sequence SET seq = {} WHERE name = {}", now[0], name);
  out.Schema(change);
}

void SetStraySequence(const std::string& literal, const Sequences::Values& now, ChangeEncoder& out) {
  ReplaceSequenceRows(
      {.action = SchemaChange::kSet, .object = SchemaChange::kDatabase, .name = "sqlite_sequence"}, literal,
      now, out);
}

const SchemaObject* TableOfSequence(const Schema& schema, const std::string& literal) {
  const std::optional<std::string> name = Sequences::TableIn(literal);
  const SchemaObject* table = name ? schema.FindTable(*name) : nullptr;
  return table != nullptr && table->kind == SchemaChange::kTable && table->name == *name ? table : nullptr;
}

void SetHeaderFields(const DatabasePages* before, const DatabasePages& after, ChangeEncoder& out) {
  for (const auto& [name, field] : {std::pair{"user_version", &DatabasePages::user_version},
                                    {"application_id", &DatabasePages::application_id}}) {
    const std::int32_t value = (after.*field)();
    if (before != nullptr && value == (before->*field)()) continue;
    out.Schema({.action = SchemaChange::kSet,
                .object = SchemaChange::kDatabase,
                .sql = fmt::format("PRAGMA {} = {}", name, value)});
  }
}

void ReportUnreadableSchema(const Unreadable& error, ChangeEncoder& out) {
  out.Schema({.action = SchemaChange::kReload,
              .object = SchemaChange::kDatabase,
              .name = "sqlite_schema",
              .problem = error.what()});
}

}  // namespace redoubt
