#include "applier/rows/filter/hidden_columns.h"

#include <algorithm>
#include <utility>

#include "applier/rows/text.h"

namespace redoubt {
namespace {

// The columns that follow those which came before `column`, up to the next that the table had already.
Names ColumnsInPlaceOf(const std::string& column, const Signature& prior, const TableOutline& table) {
  const std::set<Signature::Key> earlier(prior.order.begin(),
                                         std::ranges::find(prior.order, Signature::KeyOf(column)));
  const auto was_earlier = [&](const ColumnOutline& each) {
    return earlier.contains(Signature::KeyOf(each.name));
  };
  const auto start = std::find_if(table.columns.rbegin(), table.columns.rend(), was_earlier).base();
  const auto end = std::find_if(start, table.columns.end(),
                                [&](const ColumnOutline& each) { return prior.Has(each.name); });
  // Columns before it that have gone may have been renamed, and then come first.
  const auto kept = static_cast<std::size_t>(std::count_if(table.columns.begin(), start, was_earlier));
  const bool only_renames = end != table.columns.end() && SameName(end->name, column) &&
                            static_cast<std::size_t>(end - start) <= earlier.size() - kept;
  Names names;
  for (auto each = start; each != end && !only_renames; ++each) names.insert(FoldName(each->name));
  return names;
}

}  // namespace

void InheritHiddenColumns(const TableOutline& table, const WatchedTable& prior, bool descends,
                          HiddenColumnSet& hidden) {
  const Signature signature = prior.columns.empty() ? Signature() : Signature::Of(table);
  for (const auto& [column, origin] : prior.columns) {
    const bool stays = signature.Has(column);
    if (stays) hidden.try_emplace(column, origin);
    const Names in_its_place = descends && stays ? ColumnsInPlaceOf(column, prior.signature, table) : Names();
    for (const ColumnOutline& each : table.columns) {
      const std::string name = FoldName(each.name);
      if (!prior.signature.Has(name) && ((descends && !stays) || in_its_place.contains(name) ||
                                         HasNameWithin(name, column) || HasNameWithin(name, origin)))
        hidden.try_emplace(name, origin);
    }
  }
}

void HideGeneratedColumns(const TableOutline& table, HiddenColumnSet& hidden) {
  for (bool found = !hidden.empty(); std::exchange(found, false);) {
    for (const ColumnOutline& column : table.columns) {
      if (!column.Is(ColumnOutline::kGenerated)) continue;
      for (const std::string& name : column.mentions) {
        const auto source = hidden.find(name);
        if (source != hidden.end())
          found = hidden.try_emplace(FoldName(column.name), source->second).second || found;
      }
    }
  }
}

bool IsColumnHidden(const TableFilter& filter, const std::string& name, const WatchedTable& table,
                    const std::string& column) {
  return table.columns.contains(column) &&
         (filter.exclude.Match(name, column) || !filter.allow.Match(name, column));
}

bool NeedsHiddenColumn(const TableFilter& filter, const TableOutline& table, const WatchedTable& watched) {
  if (watched.columns.empty()) return false;
  bool any_left = false;
  for (const ColumnOutline& column : table.columns) {
    const bool hidden = IsColumnHidden(filter, FoldName(table.name), watched, FoldName(column.name));
    if (hidden && (table.is_virtual || column.Is(ColumnOutline::kKey))) return true;
    any_left = any_left || (!hidden && !column.Is(ColumnOutline::kGenerated));
  }
  return !any_left;
}

}  // namespace redoubt
