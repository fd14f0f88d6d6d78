#include "applier/rows/text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <google/protobuf/stubs/common.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <codecvt>
#include <limits>

#include "shared/base/error.h"

namespace redoubt {
namespace {

absl::string_view AsAbsl(std::string_view text) { return {text.data(), text.size()}; }

bool IsControl(char c) { return absl::ascii_iscntrl(static_cast<unsigned char>(c)); }

template <std::codecvt_mode Mode>
std::optional<std::string> FromUtf16(std::string_view text) {
  std::mbstate_t state{};
  std::u32string points(text.size() / 2, 0);
  const char* read = text.data();
  char32_t* points_end = points.data();
  std::codecvt_utf16<char32_t, 0x10ffff, Mode>().in(state, read, read + text.size(), read, points_end,
                                                    points_end + points.size(), points_end);
  if (read != text.data() + text.size()) return std::nullopt;
  std::string utf8(points.size() * 4, 0);
  const char32_t* next = points.data();
  char* written = utf8.data();
  std::codecvt_utf8<char32_t>().out(state, next, points_end, next, written, written + utf8.size(), written);
  utf8.resize(written - utf8.data());
  return utf8;
}

void AppendHexLiteral(std::string& out, std::string_view bytes) {
  out.append("x'").append(absl::BytesToHexString(AsAbsl(bytes))).push_back('\'');
}

// False if the text has no readable form that is sure to be exact.
bool AppendReadableText(std::string& out, std::string_view text) {
  if (std::none_of(text.begin(), text.end(), IsControl)) {
    out += QuoteText(text);
    return true;
  }
  std::string opening, body = QuoteText(text), closing;
  for (const auto& [control, escape] : {std::pair{"\n", "\\n"}, {"\r", "\\r"}, {"\t", "\\t"}}) {
    if (text.find(control) == std::string_view::npos) continue;
    if (text.find(escape) != std::string_view::npos) return false;
    absl::StrReplaceAll({{control, escape}}, &body);
    opening += "replace(";
    closing += fmt::format(",'{}',char({}))", escape, static_cast<int>(*control));
  }
  if (std::any_of(body.begin(), body.end(), IsControl)) return false;
  out += opening + body + closing;
  return true;
}

void AppendTextLiteral(std::string& out, std::string_view text, TextEncoding encoding) {
  if (encoding == TextEncoding::kUtf8) {
    if (IsUtf8(text) && AppendReadableText(out, text)) return;
  } else if (const std::optional<std::string> utf8 = ToUtf8(text, encoding)) {
    // On its way to UTF-16, SQLite replaces U+FFFE and U+FFFF.
    const bool altered = absl::StrContains(*utf8, "\xef\xbf\xbe") || absl::StrContains(*utf8, "\xef\xbf\xbf");
    if (!altered && AppendReadableText(out, *utf8)) return;
  }
  out += "CAST(";
  AppendHexLiteral(out, text);
  out += " AS TEXT)";
}

// SQLite rounds twice as it reads a decimal, so one that lies almost midway between two doubles may be read
// as the other. Its error grows with the exponent.
bool DecimalIsSafe(const std::string& decimal, double number) {
  if (number == 0) return true;
  const double size = std::fabs(number);
  if (size < 1e-10 || size > 1e25) return false;
  long double precise = 0;
  std::from_chars(decimal.data(), decimal.data() + decimal.size(), precise);
  return std::fabs(precise - number) < 0.49L * (size - std::nextafter(size, 0));
}

void AppendRealLiteral(std::string& out, double number) {
  if (std::isinf(number)) return void(out += number < 0 ? "-9e999" : "9e999");
  for (const std::string& decimal : {fmt::format("{}", number), fmt::format("{:.17g}", number)}) {
    if (!DecimalIsSafe(decimal, number)) continue;
    out += decimal;
    if (decimal.find_first_of(".e") == std::string::npos) out += ".0";
    return;
  }
  // An integer, scaled by powers of two: every step is exact.
  constexpr int kDigits = std::numeric_limits<double>::digits, kStepMax = 62;
  int exponent = 0;
  const auto mantissa = static_cast<std::int64_t>(std::ldexp(std::frexp(number, &exponent), kDigits));
  exponent -= kDigits;
  out += fmt::format("(CAST({} AS REAL)", mantissa);
  for (int left = std::abs(exponent); left > 0; left -= kStepMax) {
    out += fmt::format("{}(1<<{})", exponent < 0 ? '/' : '*', std::min(left, kStepMax));
  }
  out += ')';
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

bool IsUtf8(std::string_view text) {
  return google::protobuf::internal::IsStructurallyValidUTF8(text.data(), static_cast<int>(text.size()));
}

std::optional<std::string> ToUtf8(std::string_view text, TextEncoding encoding) {
  if (encoding == TextEncoding::kUtf16Le) return FromUtf16<std::little_endian>(text);
  if (encoding == TextEncoding::kUtf16Be) return FromUtf16<std::codecvt_mode{}>(text);
  return IsUtf8(text) ? std::optional(std::string(text)) : std::nullopt;
}

std::string EscapeInvalid(std::string_view text) {
  std::string valid;
  while (true) {
    const std::size_t good = google::protobuf::internal::UTF8SpnStructurallyValid({text.data(), text.size()});
    valid.append(text.substr(0, good));
    if (good == text.size()) return valid;
    valid += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[good]));
    text.remove_prefix(good + 1);
  }
}

std::string OnOneLine(std::string_view text) {
  std::string line = EscapeInvalid(text);
  std::replace_if(line.begin(), line.end(), IsControl, ' ');
  return line;
}

std::string ReplaceAll(std::string_view text, std::string_view from, std::string_view to) {
  if (text.find(from) == std::string_view::npos) return std::string(text);
  return absl::StrReplaceAll(AsAbsl(text), {{AsAbsl(from), AsAbsl(to)}});
}

std::string QuoteName(std::string_view name) { return Quote(name, '"'); }

std::string QuoteText(std::string_view text) { return Quote(text, '\''); }

void AppendLiteral(std::string& out, const Value& value, TextEncoding encoding) {
  switch (value.type) {
    case Value::kNull:
      return void(out += "NULL");
    case Value::kInteger:
      return void(out += std::to_string(value.integer));
    case Value::kReal:
      return AppendRealLiteral(out, value.real());
    case Value::kText:
      return AppendTextLiteral(out, value.bytes, encoding);
    case Value::kBlob:
      return AppendHexLiteral(out, value.bytes);
    case Value::kOmitted:
      REDOUBT_CHECK(false);
  }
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
  return change.object == SchemaChange::kVirtualTable || change.action == kRename ||
         change.action == kAlter || change.action == kRedefine;
}

}  // namespace redoubt
