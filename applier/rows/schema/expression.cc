#include "applier/rows/schema/expression.h"

#include <fmt/format.h>
#include <sqlite3.h>

#include <algorithm>
#include <cctype>
#include <charconv>

#include "applier/rows/schema/sql_tokens.h"
#include "applier/rows/text.h"

namespace redoubt {
namespace {

bool MakesText(const SqlToken& function) {
  return function.IsOneOf(
      {"lower", "upper", "substr", "substring", "trim", "ltrim", "rtrim", "replace", "hex"});
}

bool ReadsText(const SqlToken& function) {
  return MakesText(function) || function.IsOneOf({"length", "instr", "unicode"});
}

bool IsSteadyFunction(const SqlToken& function) {
  return ReadsText(function) ||
         function.IsOneOf({"abs", "sign", "coalesce", "ifnull", "nullif", "iif", "max", "min", "typeof",
                           "char", "zeroblob", "likely", "unlikely", "likelihood"});
}

bool IsAggregateOrWindow(const SqlToken& function) {
  return function.IsOneOf({"count", "sum", "total", "avg", "group_concat", "row_number", "rank", "dense_rank",
                           "percent_rank", "cume_dist", "ntile", "lag", "lead", "first_value", "last_value",
                           "nth_value"});
}

// A name before a bracket may also be a keyword, a type, or that of a WITH's table.
bool IsCall(std::span<const SqlToken> tokens, std::size_t at) {
  const SqlToken& name = tokens[at];
  if (!name.IsName() || at + 1 >= tokens.size() || !tokens[at + 1].Is("(")) return false;
  if (sqlite3_keyword_check(name.text.data(), static_cast<int>(name.text.size())) != 0)
    return name.IsOneOf({"replace", "if"});
  if (at > 0 && tokens[at - 1].Is("as")) return false;
  const std::size_t close = ClosingBracket(tokens, at + 1);
  return close + 2 >= tokens.size() || !tokens[close + 1].Is("as") ||
         !tokens[close + 2].IsOneOf({"(", "not", "materialized", "select", "with", "values"});
}

// Whether a date function's text has only the formats and modifiers that every version knows.
bool HasOnlyOldDateWords(std::span<const SqlToken> call) {
  return std::ranges::none_of(call, [](const SqlToken& token) {
    const std::string text = token.IsString() ? token.Name() : "";
    for (std::size_t at = 0; (at = text.find('%', at)) != std::string::npos; at += 2) {
      if (!std::string_view("dfHjJmMsSwWY%").contains(text[at + 1])) return true;
    }
    const bool shifts_by_date =
        (text.starts_with('+') || text.starts_with('-')) && text.find('-', 1) != std::string::npos;
    const std::string folded = FoldName(text);
    return shifts_by_date || folded.starts_with("subsec") || folded == "ceiling" || folded == "floor";
  });
}

// Each reader's own SQLite computes a view, as it would on a standby, so a last digit is of no account.
bool IsFitForViews(std::span<const SqlToken> tokens, std::size_t at) {
  if (tokens[at].IsOneOf({"date", "time", "datetime", "julianday", "unixepoch", "strftime"}))
    return HasOnlyOldDateWords(tokens.subspan(at, ClosingBracket(tokens, at + 1) - at));
  return IsAggregateOrWindow(tokens[at]) ||
         tokens[at].IsOneOf({"round", "printf", "format", "quote", "random", "ceil", "ceiling", "floor",
                             "trunc", "mod", "sqrt", "pow", "power", "exp", "ln", "log", "log2", "log10"});
}

// Versions differ on an empty pattern to replace, and on a count past 32 bits.
bool HasDoubtfulArguments(std::span<const SqlToken> tokens, std::size_t at) {
  const bool replaces = tokens[at].Is("replace");
  if (!replaces && !tokens[at].IsOneOf({"substr", "substring"})) return false;
  const std::size_t close = ClosingBracket(tokens, at + 1);
  std::size_t i = at + 2;
  while (i < close && !tokens[i].Is(",")) i = (tokens[i].Is("(") ? ClosingBracket(tokens, i) : i) + 1;
  if (replaces) return i + 1 >= close || !tokens[i + 1].IsString() || tokens[i + 1].Name().empty();
  for (constexpr std::size_t kDigitsMax = 9; i < close; ++i) {
    if (tokens[i].IsOneOf({"instr", "length"}) && IsCall(tokens, i)) {
      i = ClosingBracket(tokens, i + 1);
    } else if (!tokens[i].IsOneOf({",", "+", "-", "(", ")"}) &&
               (std::isdigit(static_cast<unsigned char>(tokens[i].text[0])) == 0 ||
                tokens[i].text.size() > kDigitsMax)) {
      return true;
    }
  }
  return false;
}

std::string Doubting(std::string_view what) {
  return fmt::format("it uses {}, whose result may differ from one SQLite to another", what);
}

std::string WhyWordsMayVary(std::span<const SqlToken> tokens, bool in_view) {
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const SqlToken& token = tokens[i];
    if (IsCall(tokens, i) && !IsSteadyFunction(token) && !(in_view && IsFitForViews(tokens, i)))
      return Doubting(token.Name() + "()");
    if (!in_view && IsCall(tokens, i) && HasDoubtfulArguments(tokens, i))
      return Doubting(token.Name() + "() with such arguments");
    if (token.Is(">") && i > 0 && tokens[i - 1].Is("-")) return Doubting("a JSON operator");
    // Whether LIKE matches a blob depends on the build, and whether it minds case on the connection.
    if (token.Is("regexp") || (!in_view && token.IsOneOf({"like", "glob", "match"})))
      return Doubting(token.text);
  }
  return "";
}

// Looks for reals that become text, and text that becomes a real. The digits vary in both directions.
class ConversionFinder {
 public:
  ConversionFinder(std::string_view expression, const TableSyntax& table)
      : tokens_(Tokenize(expression)), end_(expression.data() + expression.size()), table_(table) {}

  const std::vector<SqlToken>& tokens() const { return tokens_; }

  std::string Find(std::string_view affinity) const {
    bool converts = Converts(0, tokens_.size(), affinity);
    for (std::size_t i = 0; i < tokens_.size() && !converts; ++i) {
      if (const std::string_view real = RealLiteralAt(i); !real.empty()) {
        if (!IsSafeDecimal(real)) return Doubting(fmt::format("the number {}", real));
        converts = AnyIn(0, tokens_.size(), &ConversionFinder::IsText);
      } else {
        converts = ConvertsAt(i);
      }
    }
    return converts ? Doubting("a conversion between a real number and text") : "";
  }

 private:
  bool ConvertsAt(std::size_t at) const {
    const SqlToken& token = tokens_[at];
    if (token.Is("|") && at > 0 && tokens_[at - 1].Is("|")) return Converts(0, tokens_.size(), "TEXT");
    if (token.IsOneOf({"+", "-", "*", "/", "%"})) return StartsWithText(at + 1) || EndsWithText(at);
    if (at + 1 == tokens_.size() || !tokens_[at + 1].Is("(")) return false;
    const std::size_t close = ClosingBracket(tokens_, at + 1);
    if (ReadsText(token)) return Converts(at + 2, close, "TEXT");
    if (token.IsOneOf({"abs", "sign"})) return StartsWithText(at + 2);
    if (!token.Is("cast")) return false;
    std::size_t as = close;
    while (as > at && !tokens_[as].Is("as")) --as;
    if (as == at || as + 1 >= close) return true;
    const std::string_view type =
        TableSyntax().AffinityOf({.type = std::string(SpanOf(tokens_[as + 1], tokens_[close - 1]))});
    return type != "INT" && Converts(at + 2, as, type == "BLOB" ? "TEXT" : type);
  }

  // Whether giving those tokens' value an affinity may convert it.
  bool Converts(std::size_t first, std::size_t end, std::string_view affinity) const {
    if (affinity == "TEXT") return AnyIn(first, end, &ConversionFinder::MayBeReal);
    return affinity != "BLOB" && StartsWithText(first);
  }

  bool AnyIn(std::size_t first, std::size_t end, bool (ConversionFinder::*test)(std::size_t) const) const {
    for (std::size_t i = first; i < end; ++i) {
      if ((this->*test)(i)) return true;
    }
    return false;
  }

  const ColumnSyntax* ColumnAt(std::size_t at) const {
    if (!tokens_[at].IsName() || IsCall(tokens_, at)) return nullptr;
    const std::size_t index = table_.IndexOf(tokens_[at].Name());
    return index == table_.columns.size() ? nullptr : &table_.columns[index];
  }

  bool MayBeReal(std::size_t at) const {
    const ColumnSyntax* column = ColumnAt(at);
    if (column == nullptr) return !RealLiteralAt(at).empty() || tokens_[at].Is("cast");
    const std::string_view affinity = table_.AffinityOf(*column);
    const std::optional<PrimaryKey> key = table_.Key();
    const bool is_rowid = key && key->is_rowid && &table_.columns[key->terms[0].column] == column;
    const bool is_enforced = table_.strict && column->Find(Clause::kGenerated) == nullptr;
    return affinity != "TEXT" && !is_rowid &&
           !(is_enforced && (affinity == "INT" || SameName(column->type, "blob")));
  }

  bool IsText(std::size_t at) const {
    const ColumnSyntax* column = ColumnAt(at);
    if (column != nullptr) return table_.AffinityOf(*column) == "TEXT";
    return tokens_[at].IsString() || (MakesText(tokens_[at]) && IsCall(tokens_, at));
  }

  bool StartsWithText(std::size_t at) const {
    while (at < tokens_.size() && tokens_[at].IsOneOf({"(", "coalesce", "ifnull", "nullif", "max", "min"}))
      ++at;
    return at < tokens_.size() && IsText(at);
  }

  bool EndsWithText(std::size_t end) const {
    if (end == 0) return false;
    std::size_t at = end - 1;
    if (!tokens_[at].Is(")")) return IsText(at);
    for (int depth = 1; depth > 0 && at > 0;) {
      --at;
      depth += static_cast<int>(tokens_[at].Is(")")) - static_cast<int>(tokens_[at].Is("("));
    }
    return StartsWithText(at > 0 && IsCall(tokens_, at - 1) ? at - 1 : at);
  }

  // Empty unless one starts at that token.
  std::string_view RealLiteralAt(std::size_t at) const {
    const char* const start = tokens_[at].text.data();
    if (*start != '.' && std::isdigit(static_cast<unsigned char>(*start)) == 0) return "";
    if (at > 0 && (start[-1] == '.' || std::isdigit(static_cast<unsigned char>(start[-1])) != 0)) return "";
    double number = 0;
    const std::string_view literal(start, std::from_chars(start, end_, number).ptr);
    return literal.find_first_of(".eE") == std::string_view::npos ? "" : literal;
  }

  std::vector<SqlToken> tokens_;
  const char* end_;
  const TableSyntax& table_;
};

}  // namespace

std::string WhyExpressionMayVary(std::string_view expression, const TableSyntax& table,
                                 std::string_view affinity) {
  const ConversionFinder conversions(expression, table);
  const std::string reason = WhyWordsMayVary(conversions.tokens(), false);
  return reason.empty() ? conversions.Find(affinity) : reason;
}

std::string WhyViewMayVary(std::string_view sql) { return WhyWordsMayVary(Tokenize(sql), true); }

std::string WhyCollationIsUnknown(std::string_view sql) {
  const std::vector<SqlToken> tokens = Tokenize(sql);
  for (std::size_t i = 1; i < tokens.size(); ++i) {
    if (tokens[i - 1].Is("collate") && !IsBuiltInCollation(FoldName(tokens[i].Name())))
      return fmt::format("only the application has the collation {}", tokens[i].Name());
  }
  return "";
}

bool IsBuiltInCollation(std::string_view folded) {
  return folded == "binary" || folded == "nocase" || folded == "rtrim";
}

}  // namespace redoubt
