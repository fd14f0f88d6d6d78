#include "applier/rows/filter/verdicts.h"

#include <utility>

#include "applier/rows/text.h"

namespace redoubt {
namespace {

std::string ReportOn(const WatchedTable& table) {
  const std::string& name = table.spelling;
  constexpr const char* kSigns[] = {"is to become {}", "takes its content from {}",
                                    "may have taken over from {}", "has most of the columns of {}",
                                    "is named after {}, or after a table that may hold its rows"};
  const std::string remedy = fmt::format("if it holds nothing to keep back, give --allow {}", name);
  if (table.reason == WatchedTable::kRenamed)
    return fmt::format("{} stays excluded, since it was called {}; {}", name, table.origin, remedy);
  return fmt::format(
      "{} is withheld, since it {}; {}", name,
      fmt::format(fmt::runtime(kSigns[table.reason - WatchedTable::kForerunner]), table.origin), remedy);
}

}  // namespace

void Verdicts::Observe(const Migration& migration, Rigor rigor) {
  if (!filter_.Hides()) return;
  for (const TableStep& step : migration) {
    if (step.before) seen_.erase(FoldName(step.before->name));
  }
  for (const TableStep& step : migration) {
    if (step.after) seen_.insert(FoldName(step.after->name));
  }
  ReviewMigration(filter_, migration, rigor, std::exchange(forerunners_, {}), memory_);
}

void Verdicts::Reconcile(const std::vector<TableOutline>& tables, Rigor rigor) {
  Names unmet = seen_;
  for (const auto& [name, table] : memory_.present) unmet.insert(name);
  Migration migration;
  for (const TableOutline& table : tables) {
    const bool known = unmet.erase(FoldName(table.name)) != 0;
    migration.push_back({known ? std::optional(table) : std::nullopt, table});
  }
  for (const std::string& name : unmet) migration.push_back({TableOutline{name}});
  Observe(migration, rigor);
}

void Verdicts::Acquit(const Names& held) {
  for (const std::string& name : held) {
    const auto found = memory_.present.find(name);
    if (found == memory_.present.end() || !found->second.IsOnlyAlike()) continue;
    found->second.reason = WatchedTable::kNone;
    if (found->second.HidesNothing()) memory_.present.erase(found);
  }
}

bool Verdicts::Hides(std::string_view table) const {
  if (filter_.exclude.empty()) return false;
  const std::string name = FoldName(table);
  const auto found = memory_.present.find(name);
  if (found == memory_.present.end()) return filter_.exclude.Match(name);
  const WatchedTable& watched = found->second;
  return watched.needs_columns || filter_.exclude.Match(name) ||
         (watched.reason != WatchedTable::kNone && !IsLetThrough(filter_, name, watched));
}

bool Verdicts::Passes(std::string_view table, std::string_view subject) const {
  return (filter_.include.empty() || filter_.Includes(FoldName(subject))) && !Hides(subject) &&
         (table == subject || !Hides(table));
}

Names Verdicts::HiddenColumns(std::string_view table) const {
  Names hidden;
  const auto found = memory_.present.empty() ? memory_.present.end() : memory_.present.find(FoldName(table));
  if (found == memory_.present.end()) return hidden;
  for (const auto& [column, origin] : found->second.columns) {
    if (IsColumnHidden(filter_, found->first, found->second, column)) hidden.insert(column);
  }
  return hidden;
}

std::vector<std::string> Verdicts::Reports() const {
  std::vector<std::string> reports;
  for (const auto& [name, table] : memory_.present) {
    if (!filter_.Includes(name) || filter_.exclude.Match(name)) continue;
    if (table.reason > WatchedTable::kExcluded && !IsLetThrough(filter_, name, table)) {
      reports.push_back(ReportOn(table));
      continue;
    }
    if (table.needs_columns)
      reports.push_back(
          fmt::format("{} is withheld, since its rows need a column that is kept back", table.spelling));
    for (const std::string& column : HiddenColumns(name)) {
      if (filter_.exclude.Match(name, column)) continue;
      reports.push_back(
          fmt::format("{0}.{1} is withheld, since it may hold what {2}.{3} does; if it holds nothing to keep "
                      "back, give --allow {0}.{1}",
                      table.spelling, column, table.origin, table.columns.at(column)));
    }
  }
  for (std::string& report : reports) report = OnOneLine(report);
  return reports;
}

}  // namespace redoubt
