#include "applier/rows/filter/foresight.h"

#include "applier/rows/text.h"

namespace redoubt {
namespace {

Migration Reversed(Migration migration) {
  std::map<ColumnName, std::set<ColumnName>> moved_to;
  for (TableStep& step : migration) {
    std::swap(step.before, step.after);
    if (!step.before) continue;
    for (const ColumnOutline& column : step.before->columns) {
      for (const ColumnName& source : column.values_from)
        moved_to[source].insert({FoldName(step.before->name), FoldName(column.name)});
    }
  }
  for (TableStep& step : migration) {
    if (!step.after) continue;
    for (ColumnOutline& column : step.after->columns)
      column.values_from = moved_to[{FoldName(step.after->name), FoldName(column.name)}];
  }
  return migration;
}

}  // namespace

std::vector<Forerunners> FindForerunners(const TableFilter& filter, const std::vector<TableOutline>& tables,
                                         const std::vector<Migration>& migrations) {
  FilterMemory memory;
  ReviewMigration(filter, MakingOf(tables), Rigor::kNoSigns, {}, memory);
  std::vector<Forerunners> found(migrations.size());
  for (std::size_t i = migrations.size(); i-- > 0;) {
    for (const TableStep& step : migrations[i]) {
      const auto watched =
          step.after ? memory.present.find(FoldName(step.after->name)) : memory.present.end();
      if (watched != memory.present.end() && watched->second.reason != WatchedTable::kExcluded)
        found[i].insert(*watched);
    }
    if (i > 0) ReviewMigration(filter, Reversed(migrations[i]), Rigor::kBackwards, {}, memory);
  }
  return found;
}

}  // namespace redoubt
