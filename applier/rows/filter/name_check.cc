#include "applier/rows/filter/name_check.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "applier/rows/text.h"

namespace redoubt {
namespace {

bool IsPlain(const std::string& pattern) { return !pattern.contains('*'); }

std::size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({row[j] + 1, row[j - 1] + 1, replaced}));
    }
  }
  return row.back();
}

// The candidates are tables or columns.
Error NoSuch(std::string_view kind, const std::string& shown, const std::string& name, const auto& candidates,
             const std::string& prefix) {
  constexpr std::size_t kComparedBytes = 200;
  std::pair<std::size_t, std::string> nearest{SIZE_MAX, ""};
  for (const auto& each : candidates) {
    const std::size_t distance =
        EditDistance(name.substr(0, kComparedBytes), FoldName(each.name.substr(0, kComparedBytes)));
    nearest = std::min(nearest, {distance, prefix + each.name});
  }
  return {Fault::kUsage, OnOneLine(fmt::format("the filter names {}, but there is no such {}", shown, kind)),
          (nearest.first > std::max<std::size_t>(2, name.size() / 2)
               ? ""
               : fmt::format("did you mean {}? ", OnOneLine(nearest.second))) +
              fmt::format("For a {} that is yet to be made, end its name with *", kind)};
}

const TableOutline* FindOutline(const std::vector<TableOutline>& tables, const std::string& name) {
  const auto found =
      std::ranges::find_if(tables, [&](const TableOutline& each) { return SameName(each.name, name); });
  return found == tables.end() ? nullptr : &*found;
}

void CheckIsNoColumn(const std::string& name, const std::vector<TableOutline>& tables) {
  for (const TableOutline& table : tables) {
    if (std::ranges::none_of(table.columns,
                             [&](const ColumnOutline& each) { return SameName(each.name, name); }))
      continue;
    throw Error(Fault::kUsage,
                OnOneLine(fmt::format("the filter names {}, but there is no such table", name)),
                OnOneLine(fmt::format("did you mean {}.{}? For that column of every table, give *.{}",
                                      table.name, name, name)));
  }
}

bool MatchesAnything(const ColumnPattern& pattern, const std::vector<TableOutline>& tables) {
  const Patterns alone{.columns = {pattern}};
  return std::ranges::any_of(tables, [&](const TableOutline& table) {
    const std::string name = FoldName(table.name);
    return alone.Match(name) || std::ranges::any_of(table.columns, [&](const ColumnOutline& column) {
             return alone.Match(name, FoldName(column.name));
           });
  });
}

void CheckColumnCanGo(const ColumnPattern& pattern, const TableOutline& table) {
  if (!MatchesPattern(pattern.table, FoldName(table.name))) return;
  for (const ColumnOutline& column : table.columns) {
    if (!MatchesPattern(pattern.column, FoldName(column.name))) continue;
    const bool is_virtual = IsPlain(pattern.table) && (table.is_virtual || !table.owner.empty());
    if (!is_virtual && !column.Is(ColumnOutline::kKey)) continue;
    throw Error(Fault::kUsage,
                OnOneLine(fmt::format(
                    "the filter excludes {}.{}, which is {}", table.name, column.name,
                    is_virtual ? "part of a virtual table" : "a key column, by which rows are found")),
                OnOneLine(fmt::format("exclude all of {}, or keep that column", table.subject())));
  }
}

}  // namespace

void CheckNames(const TableFilter& filter, const std::vector<TableOutline>& tables,
                const FormerNames& former) {
  for (const Patterns* patterns : {&filter.include, &filter.exclude}) {
    for (const std::string& name : patterns->tables) {
      if (!IsPlain(name) || former.tables.contains(name)) continue;
      const TableOutline* table = FindOutline(tables, name);
      if (table == nullptr && patterns == &filter.exclude) CheckIsNoColumn(name, tables);
      if (table == nullptr) throw NoSuch("table", name, name, tables, "");
      if (table->owner.empty() || patterns == &filter.exclude) continue;
      throw Error(Fault::kUsage,
                  OnOneLine(fmt::format("the filter names {}, which is part of the virtual table {}",
                                        table->name, table->owner)),
                  "name that instead");
    }
  }
  for (const ColumnPattern& pattern : filter.exclude.columns) {
    if (!IsPlain(pattern.text()) || former.columns.contains(pattern) ||
        former.tables.contains(pattern.text()) || MatchesAnything(pattern, tables))
      continue;
    const TableOutline* table = FindOutline(tables, pattern.table);
    if (table == nullptr) throw NoSuch("table", pattern.text(), pattern.table, tables, "");
    throw NoSuch("column", pattern.text(), pattern.column, table->columns, table->name + ".");
  }
}

void CheckColumnsCanGo(const TableFilter& filter, const std::vector<TableOutline>& tables) {
  for (const TableOutline& table : tables) {
    if (!filter.Includes(FoldName(table.subject())) || filter.exclude.Match(FoldName(table.subject())))
      continue;
    for (const ColumnPattern& pattern : filter.exclude.columns) CheckColumnCanGo(pattern, table);
  }
}

std::vector<std::string> IdlePatterns(const TableFilter& filter, const std::vector<TableOutline>& tables) {
  std::vector<std::string> idle;
  for (const Patterns* patterns : {&filter.include, &filter.exclude}) {
    for (const std::string& pattern : patterns->tables) {
      const auto matches = [&](const TableOutline& table) {
        return MatchesPattern(pattern, FoldName(table.name));
      };
      if (!IsPlain(pattern) && pattern != kOwnTablePattern && std::ranges::none_of(tables, matches))
        idle.push_back(pattern);
    }
  }
  for (const ColumnPattern& pattern : filter.exclude.columns) {
    if (!IsPlain(pattern.text()) && !MatchesAnything(pattern, tables)) idle.push_back(pattern.text());
  }
  return idle;
}

}  // namespace redoubt
