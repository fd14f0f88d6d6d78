#include "applier/audit/base_adaptation.h"

#include <fmt/format.h>

#include "applier/rows/btree.h"
#include "applier/rows/schema/sql_tokens.h"
#include "applier/rows/schema/table_shape.h"
#include "applier/rows/text.h"

namespace redoubt {
namespace {

// What follows an index's name in a definition that any SQLite can load and drop, and none will use.
std::string UnusedIndexOn(std::string_view table) {
  return fmt::format(" ON {}(0) WHERE 0", QuoteName(table));
}

// A definition that reads the table's records as the fields f0, f1 and so on.
std::string RecordDefinition(const TableShape& shape, const std::string& name) {
  std::vector<std::string> fields(shape.key_fields());
  for (const TableShape::Stored& stored : shape.stored()) {
    const DeclaredColumn& column = shape.declared()[stored.declared];
    fields.resize(std::max(fields.size(), stored.field + 1));
    fields[stored.field] = column.affinity;
    if (!column.default_sql.empty())
      fields[stored.field] += " DEFAULT " + WithoutDigitSeparators(column.default_sql);
  }
  std::string sql = QuoteName(name);
  for (std::size_t i = 0; i < fields.size(); ++i)
    sql += fmt::format("{}f{} {}", i == 0 ? "(" : ", ", i, fields[i]);
  for (std::size_t i = 0; i < shape.key_fields(); ++i)
    sql += fmt::format("{}f{}", i == 0 ? ", PRIMARY KEY (" : ", ", i);
  return sql + (shape.key_fields() > 0 ? ")) WITHOUT ROWID" : ")");
}

std::string CopyRowsSql(const TableShape& shape, const PortableTable& portable, const std::string& from) {
  const TableLayout& layout = shape.layout();
  std::string names(layout.rowid_name()), values = names.empty() ? "" : "rowid";
  for (std::size_t i = 0; i < layout.columns.size(); ++i) {
    const Column& column = layout.columns[i];
    if (portable.Computes(column.name)) continue;
    const bool is_rowid = layout.rowid == RowidAccess::kKeyColumn && column.Is(Column::kKey);
    names += (names.empty() ? "" : ", ") + QuoteName(column.name);
    values +=
        (values.empty() ? "" : ", ") + (is_rowid ? "rowid" : fmt::format("f{}", shape.stored()[i].field));
  }
  return fmt::format("INSERT INTO {}({}) SELECT {} FROM {}", QuoteName(layout.name), names, values,
                     QuoteName(from));
}

// Sets the table aside with its indexes, and copies its rows into a portable one. Its triggers go.
void RebuildTable(const TableShape& shape, const PortableTable& portable, BaseAdaptation& out) {
  const std::string aside = "_redoubt_old_" + shape.layout().name, records = RecordDefinition(shape, aside);
  const std::string name = QuoteText(shape.layout().name), aside_name = QuoteText(aside);
  out.schema_writes.insert(
      out.schema_writes.end(),
      {fmt::format("DELETE FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = {} COLLATE nocase", name),
       fmt::format("UPDATE sqlite_schema SET name = '_redoubt_index_' || rootpage, tbl_name = {}, sql = "
                   "'CREATE INDEX "
                   "_redoubt_index_' || rootpage || {} WHERE type = 'index' AND tbl_name = {} COLLATE nocase",
                   aside_name, QuoteText(UnusedIndexOn(aside)), name),
       fmt::format("UPDATE sqlite_schema SET name = {0}, tbl_name = {0}, sql = {1} WHERE type = 'table' AND "
                   "name = {2}",
                   aside_name, QuoteText("CREATE TABLE " + records), name)});

  std::vector<std::string>& statements = out.statements;
  statements.push_back("CREATE TABLE IF NOT EXISTS " + records);  // Version 0.1.0 left some tables out.
  statements.push_back(portable.sql);
  const auto move_counter = [](const std::string& from, const std::string& to) {
    return fmt::format("UPDATE sqlite_sequence SET name = {} WHERE name = {}", to, from);
  };
  if (shape.autoincrements()) statements.push_back(move_counter(name, aside_name));
  statements.push_back(CopyRowsSql(shape, portable, aside));
  if (shape.autoincrements()) {
    statements.push_back("DELETE FROM sqlite_sequence WHERE name = " + name);
    statements.push_back(move_counter(aside_name, name));
  }
  statements.push_back(DropSql(SchemaChange::kTable, aside));
}

void RemoveObject(const SchemaChange& object, BaseAdaptation& out) {
  const std::string name = QuoteText(object.name);
  if (object.object != SchemaChange::kIndex) {
    out.schema_writes.push_back(fmt::format("DELETE FROM sqlite_schema WHERE type = '{}' AND name = {}",
                                            object.object == SchemaChange::kView ? "view" : "trigger", name));
    return;
  }
  const std::string unused = "CREATE INDEX " + QuoteName(object.name) + UnusedIndexOn(TargetOf(object.sql));
  out.schema_writes.push_back(fmt::format(
      "UPDATE sqlite_schema SET sql = {} WHERE type = 'index' AND name = {}", QuoteText(unused), name));
  out.statements.push_back(DropSql(SchemaChange::kIndex, object.name));
}

}  // namespace

BaseAdaptation AdaptBase(const std::vector<SchemaChange>& existing, PortableSchema& schema) {
  BaseAdaptation out;
  std::set<std::string> remade;  // Folded tables and views, whose indexes and triggers have to follow.
  for (const SchemaChange& object : existing) {
    const std::vector<SchemaChange> adapted = schema.Adapt(object);
    const bool differs = adapted.empty() || adapted[0].sql != object.sql;
    const bool has_target = object.object == SchemaChange::kIndex || object.object == SchemaChange::kTrigger;
    if (!differs && !(has_target && remade.contains(FoldName(TargetOf(object.sql))))) continue;
    if (!has_target) remade.insert(FoldName(object.name));
    if (object.object == SchemaChange::kTable) {
      try {
        RebuildTable(TableShape({.name = object.name, .sql = object.sql}), *schema.FindTable(object.name),
                     out);
      } catch (const Unreadable&) {
        // Its first change reports that.
      }
      continue;
    }
    RemoveObject(object, out);
    if (!adapted.empty()) out.statements.push_back(adapted[0].sql);
  }
  return out;
}

}  // namespace redoubt
