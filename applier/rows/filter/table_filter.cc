#include "applier/rows/filter/table_filter.h"

#include <algorithm>

#include "applier/rows/filter/name_list.h"

namespace redoubt {

bool MatchesPattern(std::string_view pattern, std::string_view name) {
  std::size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == name;
  if (!name.starts_with(pattern.substr(0, star))) return false;
  name.remove_prefix(star);
  while (true) {
    pattern.remove_prefix(star + 1);
    star = pattern.find('*');
    if (star == std::string_view::npos) return name.ends_with(pattern);
    const std::size_t at = name.find(pattern.substr(0, star));
    if (at == std::string_view::npos) return false;
    name.remove_prefix(at + star);
  }
}

bool Patterns::Match(std::string_view table) const {
  // An unquoted name with a dot may be meant either way.
  return std::ranges::any_of(tables, [&](const std::string& each) { return MatchesPattern(each, table); }) ||
         (table.contains('.') && std::ranges::any_of(columns, [&](const ColumnPattern& each) {
            return MatchesPattern(each.text(), table);
          }));
}

bool Patterns::Match(std::string_view table, std::string_view column) const {
  return std::ranges::any_of(columns, [&](const ColumnPattern& each) {
    return MatchesPattern(each.table, table) && MatchesPattern(each.column, column);
  });
}

bool Patterns::MatchColumnsOf(std::string_view table) const {
  return std::ranges::any_of(columns,
                             [&](const ColumnPattern& each) { return MatchesPattern(each.table, table); });
}

TableFilter TableFilter::Read(const FilterOptions& options) {
  return {ReadPatterns("--include", options.include, options.include_files, false),
          ReadPatterns("--exclude", options.exclude, options.exclude_files, true),
          ReadPatterns("--allow", options.allow, {}, true)};
}

bool TableFilter::Hides() const {
  return !exclude.columns.empty() || exclude.tables.size() > exclude.tables.count(kOwnTablePattern);
}

}  // namespace redoubt
