// Which tables and columns a replica or a consumer has asked for. Verdicts says which it gets.
#pragma once

#include "applier/rows/filter/outline.h"
#include "shared/fs/file_system.h"

namespace redoubt {

// A filter as the user gave it.
struct FilterOptions {
  bool empty() const { return *this == FilterOptions{}; }
  friend bool operator==(const FilterOptions&, const FilterOptions&) = default;

  std::vector<std::string> include, exclude, allow;  // Each a list of names, with commas between.
  std::vector<Path> include_files, exclude_files;
};

// Patterns and the names held against them are folded and unquoted. "*" stands for any text.
bool MatchesPattern(std::string_view pattern, std::string_view name);

using ColumnPattern = ColumnName;

struct Patterns {
  bool empty() const { return tables.empty() && columns.empty(); }
  bool Match(std::string_view table) const;
  bool Match(std::string_view table, std::string_view column) const;
  bool MatchColumnsOf(std::string_view table) const;
  friend bool operator==(const Patterns&, const Patterns&) = default;

  Names tables;
  std::set<ColumnPattern> columns;
};

// Every replica excludes this, since its source may be a replica's file too.
inline constexpr char kOwnTablePattern[] = "_redoubt_apply_info*";

struct TableFilter {
  // Throws Fault::kUsage.
  static TableFilter Read(const FilterOptions& options);

  bool Includes(std::string_view subject) const { return include.empty() || include.Match(subject); }
  // Whether the user has excluded anything.
  bool Hides() const;
  friend bool operator==(const TableFilter&, const TableFilter&) = default;

  Patterns include, exclude, allow;
};

}  // namespace redoubt
