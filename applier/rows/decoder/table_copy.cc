#include "applier/rows/decoder/table_copy.h"

#include "applier/rows/decoder/table_row.h"
#include "applier/rows/text.h"

namespace redoubt {

void CopyTables(PageView& database, const SubjectTest& wanted, bool whole, const EmitPayload& emit) {
  ChangeEncoder out(emit);
  try {
    const DatabasePages pages(database);
    const Schema schema(pages);
    const SchemaPlan plan = PlanReplacement(schema, wanted, whole);
    const Sequences sequences = ReadSequences(pages, schema.sequence_root());
    for (const SchemaChange& change : plan.before_rows) out.Schema(change);
    for (const PlannedTable& table : plan.tables) {
      if (table.after == nullptr || table.after->kind != SchemaChange::kTable) continue;
      SetSequence(*table.after, std::nullopt, ReloadTable(pages, schema, *table.after, out), sequences, out);
    }
    for (const SchemaChange& change : plan.after_rows) out.Schema(change);
    if (whole) SetHeaderFields(nullptr, pages, out);
  } catch (const Unreadable& error) {
    ReportUnreadableSchema(error, out);
  }
  out.Flush();
}

TextEncoding EncodingOf(PageView& database) {
  try {
    return DatabasePages(database).encoding();
  } catch (const Unreadable&) {
    return TextEncoding::kUtf8;  // A copy reports it.
  }
}

std::map<std::string, std::string> ListTables(PageView& database) {
  std::map<std::string, std::string> tables;
  try {
    const Schema schema((DatabasePages(database)));
    for (const SchemaObject& object : schema.objects()) {
      if (object.IsTable()) tables[object.name] = object.subject();
    }
  } catch (const Unreadable&) {
    // A copy reports it.
  }
  return tables;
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

void SetSequence(const SchemaObject& table, std::optional<std::int64_t> earlier,
                 std::optional<std::int64_t> greatest_inserted, const Sequences& sequences,
                 ChangeEncoder& out) {
  if (!table.shape || !table.shape->autoincrements()) return;
  if (greatest_inserted) earlier = std::max(earlier.value_or(0), *greatest_inserted);
  const auto now = sequences.find(table.name);
  if (now == sequences.end() ? !earlier : earlier == now->second) return;
  const std::string name = QuoteText(table.name);
  out.Schema(ChangeOfTable(
      SchemaChange::kSet, {&table, &table},
      now == sequences.end() ? "DELETE FROM sqlite_sequence WHERE name = " + name
      : earlier ? fmt::format("UPDATE sqlite_sequence SET seq = {} WHERE name = {}", now->second, name)
                : fmt::format("INSERT INTO sqlite_sequence VALUES ({}, {})", name, now->second)));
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
