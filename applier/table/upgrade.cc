#include "applier/table/upgrade.h"

#include <algorithm>

#include "applier/rows/schema/sql_tokens.h"

namespace redoubt {
namespace {

// It wrote a table that needed the application's functions or collations as bare columns and a key.
bool LooksStripped(const TableSyntax& table) {
  const auto is_bare = [&](const ColumnSyntax& column) {
    return column.written_name.starts_with('"') &&
           (column.type == "INTEGER" || column.type == table.AffinityOf(column)) &&
           std::ranges::all_of(column.clauses,
                               [](const Clause& clause) { return clause.kind == Clause::kCollate; });
  };
  return table.head.ends_with("\" (") && table.constraints.size() <= 1 &&
         std::ranges::all_of(table.columns, is_bare);
}

}  // namespace

bool IsOutdated(SchemaChange::Object kind, const std::string& name, const std::string& sql,
                const PortableSchema& schema) {
  if (kind == SchemaChange::kIndex) return !WhyIndexIsLeftOut(sql, schema.FindTable(TargetOf(sql))).empty();
  if (kind == SchemaChange::kView) return !WhyViewIsLeftOut(sql, Destination::kReplica).empty();
  const PortableTable* table = kind == SchemaChange::kTable ? schema.FindTable(name) : nullptr;
  return table != nullptr && (table->sql != sql || LooksStripped(table->syntax));
}

}  // namespace redoubt
