#pragma once

#include <map>
#include <optional>

#include "applier/rows/btree.h"

namespace redoubt {

// The rows of sqlite_sequence. It is meant for one AUTOINCREMENT counter a table, but takes any rows.
class Sequences {
 public:
  // A name and its values, all as SQL literals.
  using Values = std::vector<std::string>;
  using ByName = std::map<std::string, Values>;

  // What cannot be read is left out. A root of 0 is no table.
  Sequences(const DatabasePages& pages, PageNumber root);

  // Takes in the leaves that a commit replaced, and returns what the names that it touched had before.
  // Throws Unreadable.
  ByName Update(const DatabasePages& before, std::span<const PageNumber> old_leaves,
                const DatabasePages& after, std::span<const PageNumber> new_leaves);

  Values Of(const std::string& literal) const;
  std::vector<std::string> Literals() const;

  static std::string LiteralOf(std::string_view table);
  // Nothing if it is no table's name.
  static std::optional<std::string> TableIn(const std::string& literal);

 private:
  std::map<std::string, std::map<std::int64_t, std::string>> rows_;  // By name, then by rowid.
};

}  // namespace redoubt
