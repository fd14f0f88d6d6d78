#include "applier/rows/filter/table_filter.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "applier/rows/text.h"
#include "shared/base/error.h"
#include "shared/base/units.h"

namespace redoubt {
namespace {

constexpr std::size_t kFilterFileBytesMax = kMiB;

// Reads names with commas or line ends between them, and comments from "#" to the end of the line.
class NameListReader {
 public:
  NameListReader(std::string_view text, std::string source) : rest_(text), source_(std::move(source)) {}

  void ReadInto(std::set<std::string>& patterns) {
    while (!rest_.empty()) {
      SkipBlanks();
      if (!AtNameEnd()) patterns.insert(FoldName(ReadName()));
      if (rest_.starts_with('#')) rest_.remove_prefix(std::min(rest_.find_first_of("\r\n"), rest_.size()));
      if (!rest_.empty()) rest_.remove_prefix(1);
    }
  }

 private:
  // With the no-break space, the zero-width space and the byte-order mark, which pasting brings along.
  static constexpr std::string_view kBlanks[] = {" ", "\t", "\xc2\xa0", "\xe2\x80\x8b", "\xef\xbb\xbf"};

  bool AtNameEnd() const { return rest_.empty() || rest_.find_first_of(",#\r\n") == 0; }

  void SkipBlanks() {
    for (std::size_t size = 0; std::exchange(size, rest_.size()) != rest_.size();) {
      for (const std::string_view blank : kBlanks) {
        if (rest_.starts_with(blank)) rest_.remove_prefix(blank.size());
      }
    }
  }

  std::string ReadName() {
    for (const std::string_view prefix : {"main.", "\"main\".", "[main].", "`main`.", "'main'."}) {
      if (!SameName(rest_.substr(0, prefix.size()), prefix)) continue;
      rest_.remove_prefix(prefix.size());
      break;
    }
    std::string name = rest_.substr(0, 1).find_first_of("\"'`[") == 0 ? ReadQuoted() : ReadBare();
    SkipBlanks();
    if (!AtNameEnd()) throw Mistake("has text after the quoted name " + OnOneLine(name));
    if (name.empty()) throw Mistake("has an empty name");
    return name;
  }

  std::string ReadBare() {
    std::string name;
    while (true) {
      const std::string_view from = rest_;
      SkipBlanks();
      if (AtNameEnd()) break;
      rest_.remove_prefix(1);
      name.append(from.substr(0, from.size() - rest_.size()));
    }
    // A plain name is checked against the tables, but a pattern that is really a list would just match
    // nothing.
    for (const std::string_view stray : {" ", "\t", ";", "|", "\"", "\xe2\x80\x98", "\xe2\x80\x9c"}) {
      if (name.find('*') == std::string::npos || name.find(stray) == std::string::npos) continue;
      throw Error(Fault::kUsage, fmt::format("{} has the doubtful pattern {}", source_, OnOneLine(name)),
                  "put commas or line ends between names, or straight quotes around one");
    }
    return name;
  }

  std::string ReadQuoted() {
    const char closer = rest_[0] == '[' ? ']' : rest_[0];
    std::string name;
    while (true) {
      const std::size_t end = rest_.find(closer, 1);
      if (end >= rest_.find('\n') || end == std::string_view::npos) {
        throw Mistake(fmt::format("has a name that lacks its closing {}", closer));
      }
      name.append(rest_.substr(1, end - 1));
      rest_.remove_prefix(end + 1);
      if (closer == ']' || !rest_.starts_with(closer)) return name;
      name.push_back(closer);
    }
  }

  Error Mistake(const std::string& what) const {
    return {Fault::kUsage, source_ + " " + what,
            "write table names as in SQL, like orders or \"order items\""};
  }

  std::string_view rest_;
  std::string source_;
};

std::string ReadFilterFile(const Path& path) {
  std::string text;
  try {
    text = ReadBytes(*RealFileSystem().Open(path, OpenMode::kRead), 0, kFilterFileBytesMax + 1);
  } catch (const Error& error) {
    throw Error(Fault::kUsage, error.what());
  }
  if (text.size() > kFilterFileBytesMax) {
    throw Error(Fault::kUsage, fmt::format("the filter file {} is over 1 MiB", path.string()),
                "use * to name many tables at once");
  }
  const TextEncoding encoding = text.starts_with("\xff\xfe")   ? TextEncoding::kUtf16Le
                                : text.starts_with("\xfe\xff") ? TextEncoding::kUtf16Be
                                                               : TextEncoding::kUtf8;
  const std::optional<std::string> utf8 = ToUtf8(text, encoding);
  if (!utf8 || utf8->find('\0') != std::string::npos) {
    throw Error(Fault::kUsage, fmt::format("the filter file {} is not UTF-8 text", path.string()),
                "save it as UTF-8");
  }
  return *utf8;
}

std::set<std::string> ReadPatterns(const std::string& option, const std::vector<std::string>& lists,
                                   const std::vector<Path>& files) {
  std::set<std::string> patterns;
  for (const std::string& list : lists) NameListReader(list, option).ReadInto(patterns);
  for (const Path& file : files) NameListReader(ReadFilterFile(file), file.string()).ReadInto(patterns);
  if (patterns.empty() && !(lists.empty() && files.empty())) {
    throw Error(Fault::kUsage,
                fmt::format("the list of tables for {} is empty", files.empty() ? option : option + "-file"),
                "name a table, or leave the option out");
  }
  return patterns;
}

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

bool MatchesAny(const std::set<std::string>& patterns, std::string_view folded) {
  return std::any_of(patterns.begin(), patterns.end(),
                     [&](const std::string& pattern) { return MatchesPattern(pattern, folded); });
}

std::size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({row[j] + 1, row[j - 1] + 1, replaced}));
    }
  }
  return row.back();
}

void CheckFilterName(const std::string& name, const std::map<std::string, std::string>& tables) {
  constexpr std::size_t kComparedBytes = 200;
  for (const auto& [table, subject] : tables) {
    if (!SameName(table, name)) continue;
    if (table == subject) return;
    throw Error(
        Fault::kUsage,
        OnOneLine(fmt::format("the filter names {}, which is part of the virtual table {}", table, subject)),
        "name that instead");
  }
  std::pair<std::size_t, std::string> nearest{SIZE_MAX, ""};
  for (const auto& [table, subject] : tables) {
    const std::size_t distance =
        EditDistance(name.substr(0, kComparedBytes), FoldName(subject.substr(0, kComparedBytes)));
    nearest = std::min(nearest, {distance, subject});
  }
  throw Error(Fault::kUsage, fmt::format("the filter names {}, but there is no such table", OnOneLine(name)),
              (tables.empty() ? "" : fmt::format("did you mean {}? ", OnOneLine(nearest.second))) +
                  "For a table that is yet to be made, end its name with *");
}

}  // namespace

TableFilter TableFilter::Read(const FilterOptions& options) {
  return {ReadPatterns("--include", options.include, options.include_files),
          ReadPatterns("--exclude", options.exclude, options.exclude_files)};
}

bool TableFilter::Excludes(std::string_view table) const {
  if (exclude.empty()) return false;
  const std::string folded = FoldName(table);
  const auto origin = renamed.find(folded);
  return MatchesAny(exclude, folded) || (origin != renamed.end() && MatchesAny(exclude, origin->second));
}

bool TableFilter::Chooses(std::string_view table) const {
  return (include.empty() || MatchesAny(include, FoldName(table))) && !Excludes(table);
}

void TableFilter::CheckNames(const std::map<std::string, std::string>& tables) const {
  for (const std::set<std::string>* patterns : {&include, &exclude}) {
    for (const std::string& name : *patterns) {
      const bool was_renamed = std::any_of(renamed.begin(), renamed.end(),
                                           [&](const auto& entry) { return entry.second == name; });
      if (name.find('*') == std::string::npos && !was_renamed) CheckFilterName(name, tables);
    }
  }
}

std::vector<std::string> TableFilter::IdlePatterns(const std::map<std::string, std::string>& tables) const {
  std::vector<std::string> idle;
  for (const std::set<std::string>* patterns : {&include, &exclude}) {
    for (const std::string& pattern : *patterns) {
      const auto matches = [&](const auto& table) { return MatchesPattern(pattern, FoldName(table.second)); };
      if (pattern.find('*') != std::string::npos && std::none_of(tables.begin(), tables.end(), matches))
        idle.push_back(pattern);
    }
  }
  return idle;
}

void FilteredSink::Schema(const SchemaChange& change) {
  if (change.IsOfTable()) return TableChange(change);
  const bool passes = std::all_of(change.tables.begin(), change.tables.end(), [&](const std::string& table) {
    return change.action == SchemaChange::kDrop ? before_.Chooses(table) : PassesNow(table);
  });
  if (passes) next_.Schema(change);
}

void FilteredSink::TableChange(const SchemaChange& change) {
  using enum SchemaChange::Action;
  const std::string was = FoldName(change.former_subject), is = FoldName(change.subject);
  if (change.action <= kRename && !was.empty() && before_.Excludes(was)) {
    const auto origin = before_.renamed.find(was);
    const bool by_origin = origin != before_.renamed.end() && MatchesAny(before_.exclude, origin->second);
    const std::string& excluded_as = by_origin ? origin->second : was;
    left_.insert(was);
    if (change.action != kDrop) inherited_[is] = excluded_as;
    if (change.action == kDrop && before_.exclude.contains(excluded_as))
      inherited_[TableFilter::DroppedKey(excluded_as)] = excluded_as;
    after_is_current_ = false;
  }
  // A table that is made in the place of an excluded one, in the same commit, is that one rebuilt.
  if ((change.action == kCreate || change.action == kRename) && left_.contains(is) && dropped_.contains(is)) {
    inherited_[is] = before_.renamed.contains(is) ? before_.renamed.at(is) : is;
    after_is_current_ = false;
  }
  if (change.action == kDrop) dropped_.insert(was);

  if (change.action == kDrop) {
    if (before_.Chooses(was)) next_.Schema(change);
  } else if (change.action == kRename) {
    Rename(change);
  } else if (!PassesNow(is)) {
    hid_a_rename_ |= change.action == kAlter;
  } else if (change.action == kImplied && hid_a_rename_) {
    SchemaChange stated = change;
    stated.action = kRedefine;
    next_.Schema(stated);
  } else {
    next_.Schema(change);
  }
}

void FilteredSink::Rename(const SchemaChange& change) {
  const bool was_chosen = before_.Chooses(change.former_subject);
  const bool is_chosen = !before_.Excludes(change.former_subject) && After().Chooses(change.subject);
  if (was_chosen && is_chosen) return next_.Schema(change);
  hid_a_rename_ = true;
  if (is_chosen) arriving_.insert(FoldName(change.subject));
  if (was_chosen && !change.former_name.starts_with(kRenamingPrefix)) {
    next_.Schema({.action = SchemaChange::kDrop,
                  .name = change.former_name,
                  .sql = "DROP TABLE IF EXISTS " + QuoteName(change.former_name),
                  .former_subject = change.former_subject});
  }
}

void FilteredSink::Table(const TableLayout& table) {
  rows_pass_ = PassesNow(table.subject());
  if (rows_pass_) next_.Table(table);
}

const TableFilter& FilteredSink::After() {
  if (left_.empty()) return before_;
  if (!std::exchange(after_is_current_, true)) {
    after_ = before_;
    for (const std::string& name : left_) after_.renamed.erase(name);
    for (const auto& [name, origin] : inherited_) {
      if (name != origin) after_.renamed[name] = origin;
    }
  }
  return after_;
}

bool FilteredSink::PassesNow(const std::string& subject) {
  return After().Chooses(subject) && (arriving_.empty() || !arriving_.contains(FoldName(subject)));
}

std::set<std::string> FilteredSink::EndCommit() {
  if (!left_.empty()) before_ = After();
  left_.clear();
  inherited_.clear();
  dropped_.clear();
  hid_a_rename_ = false;
  return std::exchange(arriving_, {});
}

}  // namespace redoubt
