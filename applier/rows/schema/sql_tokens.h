// The little that must be read from a schema's SQL text, because SQLite does not tell it.
#pragma once

#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace redoubt {

struct SqlToken {
  // A keyword or punctuation, in any case.
  bool Is(std::string_view word) const;
  // Without its quotes.
  std::string Name() const;
  bool IsOneOf(std::initializer_list<std::string_view> words) const;
  bool IsString() const { return text[0] == '\''; }
  // A word or a quoted name, as opposed to a string, a number or punctuation.
  bool IsName() const;

  std::string_view text;
};

// Without blanks and comments.
std::vector<SqlToken> Tokenize(std::string_view sql);

// The text from one token through another.
std::string_view SpanOf(const SqlToken& first, const SqlToken& last);
// The place of the bracket that closes the one at `open`, or else of the last token.
std::size_t ClosingBracket(std::span<const SqlToken> tokens, std::size_t open);

// With 1_000 as 1000, which an SQLite before 3.46 can read.
std::string WithoutDigitSeparators(std::string_view sql);

// The table or view of a CREATE INDEX or a CREATE TRIGGER.
std::string TargetOf(std::string_view sql);
// From the first bracket on: the terms and the condition of a CREATE INDEX.
std::string_view FromFirstBracket(std::string_view sql);

// The first statement, with no semicolon or comment after it.
std::string FirstStatement(const std::string& sql);

// The parts of a CREATE TABLE between its outermost commas: the columns, then the constraints.
std::vector<std::string_view> TableParts(std::string_view sql);

// Whether two CREATE TABLE statements differ only in spacing, quoting and what their foreign keys refer to.
bool DefineSameTable(std::string_view a, std::string_view b);

// Folded. Every name in the text, and every keyword.
std::set<std::string> MentionedNames(std::string_view sql);
// Folded. The names that stand where a query's tables do.
std::set<std::string> QueriedNames(std::string_view sql);

}  // namespace redoubt
