#include "applier/rows/filter/name_list.h"

#include <utility>

#include "applier/rows/text.h"
#include "shared/base/units.h"

namespace redoubt {
namespace {

constexpr std::size_t kFilterFileBytesMax = kMiB;

// Reads names with commas or line ends between them, and comments from "#" to the end of the line.
class NameListReader {
 public:
  NameListReader(std::string_view text, std::string source, bool has_columns)
      : rest_(text), source_(std::move(source)), has_columns_(has_columns) {}

  void ReadInto(Patterns& patterns) {
    while (!rest_.empty()) {
      SkipBlanks();
      if (!AtNameEnd()) ReadEntry(patterns);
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

  void ReadEntry(Patterns& patterns) {
    for (const std::string_view prefix : {"main.", "\"main\".", "[main].", "`main`.", "'main'."}) {
      if (!SameName(rest_.substr(0, prefix.size()), prefix)) continue;
      rest_.remove_prefix(prefix.size());
      break;
    }
    std::string name = ReadName(has_columns_);
    std::optional<std::string> column;
    if (has_columns_ && rest_.starts_with('.')) {
      rest_.remove_prefix(1);
      column = ReadName(false);
    }
    SkipBlanks();
    if (!AtNameEnd()) throw Mistake("has text after the quoted name " + OnOneLine(name));
    if (name.empty() || column == "") throw Mistake("has an empty name");
    column ? void(patterns.columns.insert({FoldName(name), FoldName(*column)}))
           : void(patterns.tables.insert(FoldName(name)));
  }

  std::string ReadName(bool ends_at_dot) {
    SkipBlanks();
    return rest_.substr(0, 1).find_first_of("\"'`[") == 0 ? ReadQuoted() : ReadBare(ends_at_dot);
  }

  std::string ReadBare(bool ends_at_dot) {
    std::string name;
    while (true) {
      const std::string_view from = rest_;
      SkipBlanks();
      if (AtNameEnd() || (ends_at_dot && rest_.starts_with('.'))) break;
      rest_.remove_prefix(1);
      name.append(from.substr(0, from.size() - rest_.size()));
    }
    // A plain name is checked against the tables, but a pattern that is really a list would just match
    // nothing.
    for (const std::string_view stray : {" ", "\t", ";", "|", "\"", "\xe2\x80\x98", "\xe2\x80\x9c"}) {
      if (!name.contains('*') || !name.contains(stray)) continue;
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
  const std::string source_;
  const bool has_columns_;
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
  if (!utf8 || utf8->contains('\0')) {
    throw Error(Fault::kUsage, fmt::format("the filter file {} is not UTF-8 text", path.string()),
                "save it as UTF-8");
  }
  return *utf8;
}

}  // namespace

Patterns ReadPatterns(const std::string& option, const std::vector<std::string>& lists,
                      const std::vector<Path>& files, bool has_columns) {
  Patterns patterns;
  // Each by itself: an unset variable or a truncated file must not pass because another list has names.
  const auto read = [&](std::string_view text, const std::string& source) {
    Patterns own;
    NameListReader(text, source, has_columns).ReadInto(own);
    if (own.empty()) {
      throw Error(Fault::kUsage,
                  fmt::format("the list of tables {} {} is empty", source == option ? "for" : "in", source),
                  "name a table, or leave the option out");
    }
    patterns.tables.merge(own.tables);
    patterns.columns.merge(own.columns);
  };
  for (const std::string& list : lists) read(list, option);
  for (const Path& file : files) read(ReadFilterFile(file), file.string());
  return patterns;
}

}  // namespace redoubt
