#include "applier/rows/filter/filter_memory.h"

#include <algorithm>

namespace redoubt {
namespace {

constexpr std::size_t kGonePlainMax = 16, kGoneHiddenMax = 256;

void PutWatched(std::string& out, bool present, const std::string& name, const WatchedTable& table) {
  out += {static_cast<char>(present), static_cast<char>(table.reason), static_cast<char>(table.needs_columns),
          static_cast<char>(table.is_stale)};
  PutCounted(out, name);
  PutCounted(out, table.origin);
  table.signature.Put(out);
  PutCounted(out, table.spelling);
  PutVarint(out, table.columns.size());
  for (const auto& [column, origin] : table.columns) {
    PutCounted(out, column);
    PutCounted(out, origin);
  }
}

// What is left of it under a new filter.
WatchedTable Under(const TableFilter& filter, WatchedTable table) {
  const bool by_columns =
      table.reason > WatchedTable::kRenamed && filter.exclude.MatchColumnsOf(table.origin);
  if (!by_columns && !filter.exclude.Match(table.origin)) table.reason = WatchedTable::kNone;
  std::erase_if(table.columns,
                [&](const auto& column) { return !filter.exclude.Match(table.origin, column.second); });
  return table;
}

}  // namespace

std::string FilterMemory::Encode() const {
  std::string out;
  for (const auto& [name, table] : present) PutWatched(out, true, name, table);
  for (const auto& [name, table] : gone) PutWatched(out, false, name, table);
  return out;
}

FilterMemory FilterMemory::Decode(std::string_view bytes) {
  FilterMemory memory;
  for (ByteReader in(bytes); !in.empty();) {
    const bool is_present = in.Fixed<std::uint8_t>() != 0;
    WatchedTable table{static_cast<WatchedTable::Reason>(in.Fixed<std::uint8_t>())};
    if (table.reason > WatchedTable::kName) throw Error(Fault::kDamaged, "a filter's memory is malformed");
    table.needs_columns = in.Fixed<std::uint8_t>() != 0;
    table.is_stale = in.Fixed<std::uint8_t>() != 0;
    const std::string name(in.Counted());
    table.origin = in.Counted();
    table.signature = Signature::Take(in);
    table.spelling = in.Counted();
    for (std::uint64_t count = in.Varint(); count > 0; --count) {
      const std::string column(in.Counted());
      table.columns[column] = in.Counted();
    }
    is_present ? void(memory.present[name] = table) : void(memory.gone.emplace_back(name, table));
  }
  return memory;
}

void FilterMemory::Adopt(const FilterMemory& earlier, const TableFilter& filter) {
  for (const auto& [name, known] : earlier.present) {
    WatchedTable table = Under(filter, known);
    if (table.HidesNothing()) continue;
    WatchedTable& own = present.try_emplace(name, table).first->second;
    own.columns.merge(table.columns);
    if (own.reason != WatchedTable::kNone || table.reason == WatchedTable::kNone) continue;
    own.reason = table.reason;
    own.origin = table.origin;
  }
  for (const auto& [name, known] : earlier.gone) {
    const WatchedTable table = Under(filter, known);
    if (FindGone(name) == nullptr && (known.HidesNothing() || !table.HidesNothing()))
      Bury(name, table, filter);
  }
}

void FilterMemory::Bury(const std::string& name, WatchedTable table, const TableFilter& filter) {
  // One entry for each excluded table that has had the name.
  std::erase_if(gone, [&](const auto& each) {
    return each.first == name && (each.second.HidesNothing() || each.second.origin == table.origin);
  });
  const bool plain = table.HidesNothing();
  gone.emplace_back(name, std::move(table));
  // Those that the filter names outright are few, and tell that the name is no typo.
  const auto is_peer = [&](const auto& each) {
    return each.second.HidesNothing() == plain && (plain || !filter.exclude.tables.contains(each.first));
  };
  if (static_cast<std::size_t>(std::ranges::count_if(gone, is_peer)) >
      (plain ? kGonePlainMax : kGoneHiddenMax))
    gone.erase(std::ranges::find_if(gone, is_peer));
}

const WatchedTable* FilterMemory::FindGone(const std::string& name) const {
  const auto found =
      std::find_if(gone.rbegin(), gone.rend(), [&](const auto& each) { return each.first == name; });
  return found == gone.rend() ? nullptr : &found->second;
}

void FilterMemory::AddOrigins(FormerNames& names) const {
  const auto add = [&](const WatchedTable& table) {
    names.tables.insert(table.origin);
    for (const auto& [column, origin] : table.columns) names.columns.insert({table.origin, origin});
  };
  for (const auto& [name, table] : present) add(table);
  for (const auto& [name, table] : gone) add(table);
}

}  // namespace redoubt
