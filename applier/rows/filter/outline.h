// What filters know of tables: names, and no rows or definitions.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "shared/base/bytes.h"

namespace redoubt {

using Names = std::set<std::string>;  // Folded.

// Both are folded.
struct ColumnName {
  std::string text() const { return table + "." + column; }
  friend auto operator<=>(const ColumnName&, const ColumnName&) = default;

  std::string table, column;
};

// Names that have been there at some time.
struct FormerNames {
  Names tables;
  std::set<ColumnName> columns;
};

struct ColumnOutline {
  enum Flag : std::uint8_t {
    kKey = 1,
    kCommonplace = 2,  // A key, a reference or a timestamp, which unrelated tables have too.
    kGenerated = 4,
  };

  bool Is(Flag flag) const { return (flags & flag) != 0; }
  friend bool operator==(const ColumnOutline&, const ColumnOutline&) = default;

  std::string name;
  std::uint8_t flags = 0;
  Names mentions;                    // The other columns in its definition.
  std::set<ColumnName> values_from;  // After a migration: columns before it, whose values this one has.
};

// A way in which another table's content gets into this one.
struct Intake {
  friend auto operator<=>(const Intake&, const Intake&) = default;

  std::string table;      // Folded.
  Names columns;          // All that may name one of its columns; "*" for all.
  bool is_index = false;  // This is a virtual table over it, as opposed to the target of a trigger.
};

struct TableOutline {
  const std::string& subject() const { return owner.empty() ? name : owner; }
  friend bool operator==(const TableOutline&, const TableOutline&) = default;

  std::string name, owner;
  bool is_virtual = false;
  std::vector<ColumnOutline> columns;
  std::set<Intake> intakes;
};

// One table that is made, dropped or changed. That `before` became `after` is a guess.
struct TableStep {
  std::optional<TableOutline> before, after;
  bool same_tree = false;  // It kept its root page and its row of the schema, as under ALTER TABLE.
};

using Migration = std::vector<TableStep>;

Migration MakingOf(const std::vector<TableOutline>& tables);

std::string EncodeMigration(const Migration& migration);
// Throws Fault::kDamaged.
Migration DecodeMigration(std::string_view bytes);

void PutNames(std::string& out, const Names& names);
Names TakeNames(ByteReader& reader);
void PutColumnNames(std::string& out, const std::set<ColumnName>& names);
std::set<ColumnName> TakeColumnNames(ByteReader& reader);

}  // namespace redoubt
