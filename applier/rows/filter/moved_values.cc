#include "applier/rows/filter/moved_values.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "applier/rows/text.h"
#include "shared/base/compression.h"
#include "shared/base/units.h"

namespace redoubt {
namespace {

constexpr std::size_t kSampledRows = 32;
constexpr std::uint64_t kSampledBytes = kMiB;

// Checksums of the values, by folded column names.
using Samples = std::map<std::string, std::set<std::uint64_t>>;

// Nothing for a value so plain that unrelated columns have it too. A rebuild may turn a number into text.
std::optional<std::uint64_t> KeyOfValue(StoredRecord& record, const StoredRecord::Field& field) {
  constexpr std::int64_t kSmall = 1000;
  constexpr std::size_t kShortBytes = 4, kComparedBytes = 64;
  const Value& value = field.value;
  if (value.type == Value::kReal) return Checksum(fmt::format("{}", value.real()));
  if (value.type == Value::kInteger) {
    if (value.integer > -kSmall && value.integer < kSmall) return std::nullopt;
    return Checksum(std::to_string(value.integer));
  }
  if (value.type == Value::kNull || field.size < kShortBytes) return std::nullopt;
  std::string start;
  while (start.size() < std::min<std::uint64_t>(field.size, kComparedBytes))
    start += record.Piece(field, start.size());
  return Checksum(std::string_view(start).substr(0, kComparedBytes));
}

Samples SampleTable(const DatabasePages& pages, const Schema& schema, const TableOutline& outline) {
  struct Enough {};
  Samples samples;
  const SchemaObject* const table =
      outline.is_virtual || !outline.owner.empty() ? nullptr : schema.FindTable(outline.name);
  const TableShape* const shape = table != nullptr ? schema.TryShapeOf(*table) : nullptr;
  if (shape == nullptr) return samples;
  std::uint64_t rows = 0, bytes = 0;
  try {
    ForEachRow(pages, table->root, shape->layout().rowid != RowidAccess::kNone,
               [&](const Cell& cell, StoredRecord& record) {
                 for (std::size_t i = 0; i < shape->stored().size(); ++i) {
                   const std::size_t field = shape->stored()[i].field;
                   const auto key =
                       field < record.field_count() ? KeyOfValue(record, record.field(field)) : std::nullopt;
                   if (key) samples[FoldName(shape->layout().columns[i].name)].insert(*key);
                 }
                 bytes += cell.size;
                 if (++rows == kSampledRows || bytes > kSampledBytes) throw Enough();
               });
  } catch (const Enough&) {
    // That ends the walk.
  }
  return samples;
}

}  // namespace

void FindMovedValues(const DatabasePages& old_pages, const Schema& before, const DatabasePages& new_pages,
                     const Schema& after, Migration& migration) {
  constexpr std::size_t kHoldersMax = 16;  // A value that is everywhere tells nothing.
  std::unordered_map<std::uint64_t, std::vector<ColumnName>> holders;
  for (const TableStep& step : migration) {
    for (const auto& [column, keys] :
         step.before ? SampleTable(old_pages, before, *step.before) : Samples()) {
      for (const std::uint64_t key : keys) holders[key].push_back({FoldName(step.before->name), column});
    }
  }
  for (TableStep& step : migration) {
    if (!step.after || holders.empty()) continue;
    const Samples samples = SampleTable(new_pages, after, *step.after);
    for (ColumnOutline& column : step.after->columns) {
      const ColumnName own{step.before ? FoldName(step.before->name) : "", FoldName(column.name)};
      const auto keys = samples.find(own.column);
      if (keys == samples.end()) continue;
      std::map<ColumnName, std::size_t> matches;
      for (const std::uint64_t key : keys->second) {
        const std::vector<ColumnName>& had = holders[key];
        if (had.size() > kHoldersMax || std::ranges::count(had, own) != 0) continue;
        for (const ColumnName& holder : had) ++matches[holder];
      }
      for (const auto& [holder, count] : matches) {
        if (2 * count >= keys->second.size()) column.values_from.insert(holder);
      }
    }
  }
}

}  // namespace redoubt
