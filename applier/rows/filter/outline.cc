#include "applier/rows/filter/outline.h"

namespace redoubt {
namespace {

constexpr std::uint8_t kHasBefore = 1, kHasAfter = 2, kSameTree = 4;

void PutOutline(std::string& out, const TableOutline& table) {
  PutCounted(out, table.name);
  PutCounted(out, table.owner);
  PutFixed<std::uint8_t>(out, table.is_virtual);
  PutVarint(out, table.columns.size());
  for (const ColumnOutline& column : table.columns) {
    PutCounted(out, column.name);
    PutFixed(out, column.flags);
    PutNames(out, column.mentions);
    PutColumnNames(out, column.values_from);
  }
  PutVarint(out, table.intakes.size());
  for (const Intake& intake : table.intakes) {
    PutCounted(out, intake.table);
    PutNames(out, intake.columns);
    PutFixed<std::uint8_t>(out, intake.is_index);
  }
}

TableOutline TakeOutline(ByteReader& in) {
  TableOutline table{std::string(in.Counted()), std::string(in.Counted()), in.Fixed<std::uint8_t>() != 0};
  for (std::uint64_t count = in.Varint(); count > 0; --count)
    table.columns.push_back(
        {std::string(in.Counted()), in.Fixed<std::uint8_t>(), TakeNames(in), TakeColumnNames(in)});
  for (std::uint64_t count = in.Varint(); count > 0; --count)
    table.intakes.insert({std::string(in.Counted()), TakeNames(in), in.Fixed<std::uint8_t>() != 0});
  return table;
}

}  // namespace

void PutNames(std::string& out, const Names& names) {
  PutVarint(out, names.size());
  for (const std::string& name : names) PutCounted(out, name);
}

Names TakeNames(ByteReader& reader) {
  Names names;
  for (std::uint64_t count = reader.Varint(); count > 0; --count) names.emplace(reader.Counted());
  return names;
}

void PutColumnNames(std::string& out, const std::set<ColumnName>& names) {
  PutVarint(out, names.size());
  for (const ColumnName& name : names) {
    PutCounted(out, name.table);
    PutCounted(out, name.column);
  }
}

std::set<ColumnName> TakeColumnNames(ByteReader& reader) {
  std::set<ColumnName> names;
  for (std::uint64_t count = reader.Varint(); count > 0; --count)
    names.insert({std::string(reader.Counted()), std::string(reader.Counted())});
  return names;
}

Migration MakingOf(const std::vector<TableOutline>& tables) {
  Migration migration;
  migration.reserve(tables.size());
  for (const TableOutline& table : tables) migration.push_back({.after = table});
  return migration;
}

std::string EncodeMigration(const Migration& migration) {
  std::string out;
  for (const TableStep& step : migration) {
    PutFixed<std::uint8_t>(out, (step.before ? kHasBefore : 0) | (step.after ? kHasAfter : 0) |
                                    (step.same_tree ? kSameTree : 0));
    if (step.before) PutOutline(out, *step.before);
    if (step.after) PutOutline(out, *step.after);
  }
  return out;
}

Migration DecodeMigration(std::string_view bytes) {
  Migration migration;
  for (ByteReader in(bytes); !in.empty();) {
    const auto flags = in.Fixed<std::uint8_t>();
    TableStep& step = migration.emplace_back(TableStep{.same_tree = (flags & kSameTree) != 0});
    if ((flags & kHasBefore) != 0) step.before = TakeOutline(in);
    if ((flags & kHasAfter) != 0) step.after = TakeOutline(in);
  }
  return migration;
}

}  // namespace redoubt
