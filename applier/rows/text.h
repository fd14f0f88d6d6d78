// Users' names and values as text that stays text.
#pragma once

#include <functional>
#include <optional>

#include "applier/rows/change.h"
#include "shared/base/text.h"

namespace redoubt {

// SQLite compares names without regard to the case of ASCII letters.
std::string FoldName(std::string_view name);
bool SameName(std::string_view a, std::string_view b);

// Nothing if `text` is not valid in its encoding.
std::optional<std::string> ToUtf8(std::string_view text, TextEncoding encoding);

std::string ReplaceAll(std::string_view text, std::string_view from, std::string_view to);
std::string QuoteName(std::string_view name);
std::string QuoteText(std::string_view text);
std::string DropSql(SchemaChange::Object kind, std::string_view name);
// An SQL expression on one line that gives exactly `value`, in a database of that encoding.
void AppendLiteral(std::string& out, const Value& value, TextEncoding encoding);
// The same in pieces, which are short however long the value is.
using TextOut = std::function<void(std::string_view)>;
void WriteLiteral(const TextOut& out, const Value& value, TextEncoding encoding);
// Whether every SQLite reads this decimal as the same number.
bool IsSafeDecimal(std::string_view decimal);

// What makes a comparison with a key column use the key's index, such as " COLLATE nocase".
std::string_view KeyCollation(const Column& column);
// Joins `count` terms with AND, in brackets where one chain would be deeper than SQLite allows.
void WriteConjunction(const TextOut& out, std::size_t count, const std::function<void(std::size_t)>& term);

// Starts the rewriting of a name's rows in sqlite_sequence, where they are not a table's one counter.
inline constexpr std::string_view kClearSequenceSql = "DELETE FROM sqlite_sequence WHERE name IS ";

// Whether the statement must run between "PRAGMA writable_schema=ON" and "=RESET": to write sqlite_schema,
// or to keep ALTER TABLE from minding a view whose table is yet to be made.
bool NeedsWritableSchema(const SchemaChange& change);

}  // namespace redoubt
