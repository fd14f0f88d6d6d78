#include "applier/rows/text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

#include "shared/base/error.h"

namespace redoubt {
namespace {

absl::string_view AsAbsl(std::string_view text) { return {text.data(), text.size()}; }

constexpr std::size_t kLiteralPieceBytes = 32 << 10;

void WriteHexLiteral(const TextOut& out, std::string_view bytes) {
  out("x'");
  for (std::size_t at = 0; at < bytes.size(); at += kLiteralPieceBytes)
    out(absl::BytesToHexString(AsAbsl(bytes.substr(at, kLiteralPieceBytes))));
  out("'");
}

// False if the text is not valid, or SQLite would not turn its UTF-8 back into it.
bool ForEachUtf8Piece(std::string_view text, TextEncoding encoding, const auto& visit) {
  for (std::size_t size = 0; !text.empty(); text.remove_prefix(size)) {
    size = std::min(text.size(), kLiteralPieceBytes);
    if (encoding == TextEncoding::kUtf8) {
      visit(text.substr(0, size));
      continue;
    }
    const std::size_t high_byte = size - (encoding == TextEncoding::kUtf16Le ? 1 : 2);
    if (size < text.size() && (text[high_byte] & 0xfc) == 0xd8) size -= 2;  // Keeps a surrogate pair whole.
    const std::optional<std::string> utf8 = ToUtf8(text.substr(0, size), encoding);
    // On its way to UTF-16, SQLite replaces U+FFFE and U+FFFF.
    if (!utf8 || absl::StrContains(*utf8, "\xef\xbf\xbe") || absl::StrContains(*utf8, "\xef\xbf\xbf"))
      return false;
    visit(*utf8);
  }
  return true;
}

// The control characters that a readable literal may have, and the letters that stand for them.
constexpr std::string_view kEscaped = "\n\r\t", kEscapeLetters = "nrt";

// A bit for each of kEscaped in the text. Nothing if it has no readable form that is sure to be exact.
std::optional<unsigned> EscapesNeeded(std::string_view text, TextEncoding encoding) {
  constexpr unsigned kOtherControl = 1U << kEscaped.size();
  const auto bit = [](std::string_view among, char c) { return 1U << std::min(among.find(c), among.size()); };
  if (encoding == TextEncoding::kUtf8 && !IsUtf8(text)) return std::nullopt;
  unsigned needed = 0, taken = kOtherControl;
  char last = 0;
  const bool valid = ForEachUtf8Piece(text, encoding, [&](std::string_view piece) {
    for (const char c : piece) {
      if (IsControl(c)) needed |= bit(kEscaped, c);
      if (last == '\\') taken |= bit(kEscapeLetters, c);
      last = c;
    }
  });
  return valid && (needed & taken) == 0 ? std::optional(needed) : std::nullopt;
}

void WriteTextLiteral(const TextOut& out, std::string_view text, TextEncoding encoding) {
  const std::optional<unsigned> escapes = EscapesNeeded(text, encoding);
  if (!escapes) {
    out("CAST(");
    WriteHexLiteral(out, text);
    return out(" AS TEXT)");
  }
  std::string closing = "'";
  for (std::size_t i = 0; i < kEscaped.size(); ++i) {
    if ((*escapes >> i & 1) == 0) continue;
    out("replace(");
    closing += fmt::format(",'\\{}',char({}))", kEscapeLetters[i], static_cast<int>(kEscaped[i]));
  }
  out("'");
  ForEachUtf8Piece(text, encoding, [&](std::string_view piece) {
    if (*escapes == 0 && !piece.contains('\'')) return out(piece);
    out(absl::StrReplaceAll(AsAbsl(piece), {{"'", "''"}, {"\n", "\\n"}, {"\r", "\\r"}, {"\t", "\\t"}}));
  });
  out(closing);
}

std::string RealLiteral(double number) {
  if (std::isinf(number)) return number < 0 ? "-9e999" : "9e999";
  for (const std::string& decimal : {fmt::format("{}", number), fmt::format("{:.17g}", number)}) {
    if (IsSafeDecimal(decimal))
      return decimal.find_first_of(".e") == std::string::npos ? decimal + ".0" : decimal;
  }
  // An integer, scaled by powers of two: every step is exact.
  constexpr int kDigits = std::numeric_limits<double>::digits, kStepMax = 62;
  int exponent = 0;
  const auto mantissa = static_cast<std::int64_t>(std::ldexp(std::frexp(number, &exponent), kDigits));
  exponent -= kDigits;
  std::string out = fmt::format("(CAST({} AS REAL)", mantissa);
  for (int left = std::abs(exponent); left > 0; left -= kStepMax) {
    out += fmt::format("{}(1<<{})", exponent < 0 ? '/' : '*', std::min(left, kStepMax));
  }
  return out + ')';
}

std::string Quote(std::string_view text, char mark) {
  std::string quoted(1, mark);
  for (std::size_t at = 0; (at = text.find(mark)) != std::string_view::npos; text.remove_prefix(at + 1)) {
    quoted.append(text.substr(0, at + 1)).push_back(mark);
  }
  quoted.append(text).push_back(mark);
  return quoted;
}

}  // namespace

std::string FoldName(std::string_view name) { return absl::AsciiStrToLower(AsAbsl(name)); }

bool SameName(std::string_view a, std::string_view b) { return absl::EqualsIgnoreCase(AsAbsl(a), AsAbsl(b)); }

std::optional<std::string> ToUtf8(std::string_view text, TextEncoding encoding) {
  if (encoding == TextEncoding::kUtf16Le) return FromUtf16(text, std::endian::little);
  if (encoding == TextEncoding::kUtf16Be) return FromUtf16(text, std::endian::big);
  return IsUtf8(text) ? std::optional(std::string(text)) : std::nullopt;
}

std::string ReplaceAll(std::string_view text, std::string_view from, std::string_view to) {
  if (!text.contains(from)) return std::string(text);
  return absl::StrReplaceAll(AsAbsl(text), {{AsAbsl(from), AsAbsl(to)}});
}

std::string QuoteName(std::string_view name) { return Quote(name, '"'); }

std::string QuoteText(std::string_view text) { return Quote(text, '\''); }

void AppendLiteral(std::string& out, const Value& value, TextEncoding encoding) {
  WriteLiteral([&](std::string_view piece) { out += piece; }, value, encoding);
}

void WriteLiteral(const TextOut& out, const Value& value, TextEncoding encoding) {
  switch (value.type) {
    case Value::kNull:
      return out("NULL");
    case Value::kInteger:
      return out(std::to_string(value.integer));
    case Value::kReal:
      return out(RealLiteral(value.real()));
    case Value::kText:
      return WriteTextLiteral(out, value.bytes, encoding);
    case Value::kBlob:
      return WriteHexLiteral(out, value.bytes);
    case Value::kOmitted:
      REDOUBT_CHECK(false);
  }
}

// SQLite rounds twice as it reads a decimal, so one that lies almost midway between two doubles may be read
// as the other. Its error grows with the exponent.
bool IsSafeDecimal(std::string_view decimal) {
  double number = 0;
  if (std::from_chars(decimal.begin(), decimal.end(), number).ec != std::errc()) return false;
  if (number == 0) return true;
  const double size = std::fabs(number);
  if (size < 1e-10 || size > 1e25) return false;
  long double precise = 0;
  std::from_chars(decimal.begin(), decimal.end(), precise);
  return std::fabs(precise - number) < 0.49L * (size - std::nextafter(size, 0));
}

std::string_view KeyCollation(const Column& column) {
  if (column.Is(Column::kNocase)) return " COLLATE nocase";
  if (column.Is(Column::kRtrim)) return " COLLATE rtrim";
  return column.Is(Column::kCollated) ? " COLLATE binary" : "";
}

void WriteConjunction(const TextOut& out, std::size_t count, const std::function<void(std::size_t)>& term) {
  constexpr std::size_t kChainMax = 100;
  if (count > kChainMax) out("(");
  for (std::size_t i = 0; i < count; ++i) {
    if (i > 0) out(i % kChainMax == 0 ? ") AND (" : " AND ");
    term(i);
  }
  if (count > kChainMax) out(")");
}

std::string DropSql(SchemaChange::Object kind, std::string_view name) {
  // Its module may not be here, and its shadow tables are dropped on their own.
  if (kind == SchemaChange::kVirtualTable) {
    return "DELETE FROM sqlite_schema WHERE type = 'table' AND rootpage = 0 AND name = " + QuoteText(name);
  }
  const char* const word = kind == SchemaChange::kTable   ? "TABLE"
                           : kind == SchemaChange::kIndex ? "INDEX"
                           : kind == SchemaChange::kView  ? "VIEW"
                                                          : "TRIGGER";
  return fmt::format("DROP {} IF EXISTS {}", word, QuoteName(name));
}

bool NeedsWritableSchema(const SchemaChange& change) {
  using enum SchemaChange::Action;
  if (change.action == kAlter)
    return !change.sql.starts_with("ALTER TABLE " + QuoteName(change.name) + " ADD ");
  return change.object == SchemaChange::kVirtualTable || change.action == kRename ||
         change.action == kRedefine;
}

}  // namespace redoubt
