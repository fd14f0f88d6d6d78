#include "applier/rows/schema/table_pairing.h"

#include <algorithm>

#include "applier/rows/schema/sql_tokens.h"
#include "applier/rows/text.h"

namespace redoubt {
namespace {

// ALTER TABLE writes the new name in double quotes.
bool LooksRenamed(const SchemaObject& table) {
  return table.sql.starts_with("CREATE TABLE \"") || table.sql.starts_with("CREATE VIRTUAL TABLE \"");
}

// Whether `later` has the columns of `earlier`, and perhaps more.
bool HasColumnsOf(const SchemaObject& later, const SchemaObject& earlier) {
  const std::vector<std::string_view> parts = TableParts(earlier.sql);
  const std::set<std::string> names = MentionedNames(later.sql);
  return std::all_of(parts.begin(), parts.end(), [&](std::string_view part) {
    return names.contains(FoldName(Tokenize(part)[0].Name()));
  });
}

}  // namespace

std::vector<TablePair> PairTables(const Schema& before, const Schema& after) {
  std::vector<TablePair> pairs;
  std::map<std::int64_t, const SchemaObject*> unpaired;  // Of the old tables, by their row in the schema.
  for (const SchemaObject& object : before.objects()) {
    if (object.IsTable()) unpaired[object.rowid] = &object;
  }
  for (const SchemaObject& object : after.objects()) {
    if (object.IsTable()) pairs.push_back({nullptr, &object});
  }
  const auto pair_by = [&](const auto& find) {
    for (TablePair& pair : pairs) {
      const SchemaObject* old = pair.before == nullptr ? find(*pair.after) : nullptr;
      if (old != nullptr && unpaired.erase(old->rowid) == 1) pair.before = old;
    }
  };
  const auto renamed_in_place = [&](const SchemaObject& table) -> const SchemaObject* {
    const auto old = unpaired.find(table.rowid);
    return old != unpaired.end() && old->second->kind == table.kind && LooksRenamed(table) ? old->second
                                                                                           : nullptr;
  };

  // A rename keeps a table's row in the schema. But VACUUM moves tables up into the rows of others, and a
  // rebuilt table may take a dropped one's.
  pair_by([&](const SchemaObject& table) -> const SchemaObject* {
    const SchemaObject* namesake = before.FindTable(table.name);
    if (namesake != nullptr && namesake->rowid == table.rowid) return namesake;
    const SchemaObject* old = renamed_in_place(table);
    if (old == nullptr) return nullptr;
    const SchemaObject* moved = after.FindTable(old->name);
    const bool moved_up = moved != nullptr && moved->rowid < old->rowid;
    return moved_up || (namesake != nullptr && table.root != old->root && !HasColumnsOf(table, *old))
               ? nullptr
               : old;
  });
  pair_by([&](const SchemaObject& table) { return before.FindTable(table.name); });
  pair_by(renamed_in_place);
  // A rename and a VACUUM in one.
  pair_by([&](const SchemaObject& table) -> const SchemaObject* {
    if (!LooksRenamed(table)) return nullptr;
    for (const auto& [rowid, old] : unpaired) {
      if (old->kind == table.kind && HasColumnsOf(table, *old)) return old;
    }
    return nullptr;
  });

  for (const auto& [rowid, old] : unpaired) pairs.push_back({old, nullptr});
  return pairs;
}

}  // namespace redoubt
