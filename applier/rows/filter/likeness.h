// The signs by which one table may hold another's rows.
#pragma once

#include "applier/rows/filter/outline.h"

namespace redoubt {

// A table's columns, by checksums of their folded names: a replica stores these, and is not to learn the
// names.
struct Signature {
  using Key = std::uint32_t;

  static Signature Of(const TableOutline& table);
  static Key KeyOf(std::string_view column);

  bool Has(std::string_view column) const { return all.contains(KeyOf(column)); }
  // How many of the telling columns `other` has.
  std::size_t SharedWith(const Signature& other) const;
  bool IsMostlyIn(const Signature& other) const { return 2 * SharedWith(other) > telling.size(); }

  void Put(std::string& out) const;
  static Signature Take(ByteReader& reader);

  // Telling are those that are not commonplace or, if it has none such, all but "id".
  std::set<Key> all, telling;
  std::vector<Key> order;
};

// Both are folded. A part of one or two letters counts only as a word of its own.
bool HasNameWithin(std::string_view name, std::string_view part);

}  // namespace redoubt
