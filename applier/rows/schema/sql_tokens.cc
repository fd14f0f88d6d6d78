#include "applier/rows/schema/sql_tokens.h"

#include <sqlite3.h>

#include <algorithm>
#include <cctype>

#include "applier/rows/text.h"

namespace redoubt {
namespace {

bool IsWordByte(unsigned char byte) {
  return byte >= 0x80 || std::isalnum(byte) || byte == '_' || byte == '$';
}

char CloserOf(char opener) {
  if (opener == '[') return ']';
  return opener == '"' || opener == '\'' || opener == '`' ? opener : '\0';
}

std::size_t LengthThrough(std::string_view sql, std::string_view closer, std::size_t from) {
  const std::size_t at = sql.find(closer, from);
  return at == std::string_view::npos ? sql.size() : at + closer.size();
}

std::size_t TokenLength(std::string_view sql) {
  const char closer = CloserOf(sql[0]);
  if (closer == '\0') {
    return std::max<std::size_t>(1, std::find_if_not(sql.begin(), sql.end(), IsWordByte) - sql.begin());
  }
  std::size_t length = 0;
  do {
    length = LengthThrough(sql, {&closer, 1}, length + 1);
  } while (closer != ']' && length < sql.size() && sql[length] == closer);
  return length;
}

std::vector<std::string> EssentialTokens(std::string_view sql) {
  std::vector<std::string> kept;
  const std::vector<SqlToken> tokens = Tokenize(sql);
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    // A string in place of a word can mean another thing: DEFAULT 'NULL' is not DEFAULT NULL.
    const std::string name = tokens[i].Name();
    const bool quotes_matter = i > 2 && (tokens[i].text[0] == '\'' || tokens[i - 1].Is("default"));
    kept.emplace_back(quotes_matter ? tokens[i].text : name);
    if (!tokens[i].Is("references")) continue;
    ++i;
    if (i + 1 >= tokens.size() || !tokens[i + 1].Is("(")) continue;
    while (i < tokens.size() && !tokens[i].Is(")")) ++i;
  }
  return kept;
}

}  // namespace

bool SqlToken::Is(std::string_view word) const { return SameName(text, word); }

bool SqlToken::IsOneOf(std::initializer_list<std::string_view> words) const {
  return std::ranges::any_of(words, [&](std::string_view word) { return Is(word); });
}

bool SqlToken::IsName() const {
  const auto first = static_cast<unsigned char>(text[0]);
  return IsWordByte(first) ? std::isdigit(first) == 0 : !IsString() && CloserOf(text[0]) != '\0';
}

std::string SqlToken::Name() const {
  const char closer = CloserOf(text[0]);
  if (closer == '\0') return std::string(text);
  std::string name;
  for (std::size_t i = 1; i + 1 < text.size(); i += text[i] == closer ? 2 : 1) name.push_back(text[i]);
  return name;
}

std::vector<SqlToken> Tokenize(std::string_view sql) {
  std::vector<SqlToken> tokens;
  for (std::size_t length = 0; !sql.empty(); sql.remove_prefix(length)) {
    if (sql.starts_with("--")) {
      length = LengthThrough(sql, "\n", 2);
    } else if (sql.starts_with("/*")) {
      length = LengthThrough(sql, "*/", 2);
    } else {
      length = TokenLength(sql);
      if (!std::isspace(static_cast<unsigned char>(sql[0]))) tokens.push_back({sql.substr(0, length)});
    }
  }
  return tokens;
}

std::string_view SpanOf(const SqlToken& first, const SqlToken& last) {
  return {first.text.data(), last.text.data() + last.text.size()};
}

std::size_t ClosingBracket(std::span<const SqlToken> tokens, std::size_t open) {
  int depth = 0;
  for (std::size_t i = open; i < tokens.size(); ++i) {
    if (tokens[i].Is("(")) ++depth;
    if (tokens[i].Is(")") && --depth == 0) return i;
  }
  return tokens.size() - 1;
}

std::string WithoutDigitSeparators(std::string_view sql) {
  std::string plain;
  const char* copied_to = sql.data();
  for (const SqlToken& token : Tokenize(sql)) {
    if (std::isdigit(static_cast<unsigned char>(token.text[0])) == 0) continue;
    plain.append(copied_to, token.text.data()).append(ReplaceAll(token.text, "_", ""));
    copied_to = token.text.data() + token.text.size();
  }
  return plain.append(copied_to, sql.data() + sql.size());
}

std::string TargetOf(std::string_view sql) {
  const std::vector<SqlToken> tokens = Tokenize(sql);
  const auto on = std::ranges::find_if(tokens, [](const SqlToken& token) { return token.Is("on"); });
  if (tokens.end() - on < 4) return "";
  return on[on[2].Is(".") ? 3 : 1].Name();
}

std::string_view FromFirstBracket(std::string_view sql) {
  const std::vector<SqlToken> tokens = Tokenize(sql);
  const auto open = std::ranges::find_if(tokens, [](const SqlToken& token) { return token.Is("("); });
  return open == tokens.end() ? "" : SpanOf(*open, tokens.back());
}

std::string FirstStatement(const std::string& sql) {
  const std::vector<SqlToken> tokens = Tokenize(sql.c_str());  // SQLite stops at a NUL.
  const auto end = std::find_if(tokens.begin(), tokens.end(), [&](const SqlToken& token) {
    return token.Is(";") && sqlite3_complete(std::string(SpanOf(tokens[0], token)).c_str()) != 0;
  });
  return end == tokens.begin() ? "" : std::string(SpanOf(tokens[0], *(end - 1)));
}

std::vector<std::string_view> TableParts(std::string_view sql) {
  std::vector<std::string_view> parts;
  const std::vector<SqlToken> tokens = Tokenize(sql);
  std::size_t first = 0;
  int depth = 0;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    if (depth == 0 && tokens[i].Is("as")) break;
    if (tokens[i].Is("(") && ++depth == 1) first = i + 1;
    if (depth == 1 && (tokens[i].Is(",") || tokens[i].Is(")")) && first < i) {
      parts.push_back(SpanOf(tokens[first], tokens[i - 1]));
      first = i + 1;
    }
    if (tokens[i].Is(")") && --depth == 0) break;
  }
  return parts;
}

bool DefineSameTable(std::string_view a, std::string_view b) {
  return EssentialTokens(a) == EssentialTokens(b);
}

std::set<std::string> MentionedNames(std::string_view sql) {
  std::set<std::string> names;
  for (const SqlToken& token : Tokenize(sql)) names.insert(FoldName(token.Name()));
  return names;
}

std::set<std::string> QueriedNames(std::string_view sql) {
  std::set<std::string> names;
  std::vector<bool> in_from = {false};  // For each open bracket.
  bool table_is_next = false;
  const std::vector<SqlToken> tokens = Tokenize(sql);
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const SqlToken& token = tokens[i];
    if (token.Is("(")) {
      table_is_next = table_is_next && !tokens[i - 1].Is("in");
      in_from.push_back(table_is_next);
    } else if (token.Is("from") || token.Is("join")) {
      table_is_next = in_from.back() = true;
    } else if (token.Is(",") || token.Is("in")) {
      table_is_next = token.Is("in") || in_from.back();
    } else if (token.IsOneOf({"select", "values", "where", "group", "order", "limit"})) {
      table_is_next = in_from.back() = false;
    } else if (table_is_next && i + 1 < tokens.size() && tokens[i + 1].Is(".")) {
      ++i;
    } else {
      if (token.Is(")") && in_from.size() > 1) in_from.pop_back();
      if (table_is_next) names.insert(FoldName(token.Name()));
      table_is_next = false;
    }
  }
  return names;
}

}  // namespace redoubt
