#include "applier/rows/schema/table_syntax.h"

#include <algorithm>

#include "applier/rows/schema/sql_tokens.h"
#include "applier/rows/text.h"

namespace redoubt {
namespace {

using TokenSpan = std::span<const SqlToken>;

const char* EndOfText(std::string_view text) { return text.data() + text.size(); }

// Steps over a bracket's content.
std::size_t NextOutsideBrackets(TokenSpan tokens, std::size_t at) {
  return (tokens[at].Is("(") ? ClosingBracket(tokens, at) : at) + 1;
}

// Whether a clause's own words start here. `at` is outside brackets.
bool StartsClause(TokenSpan tokens, std::size_t at, bool of_table) {
  const auto is = [&](std::size_t place, std::initializer_list<std::string_view> words) {
    return place < tokens.size() && tokens[place].IsOneOf(words);
  };
  if (is(at, {"constraint", "primary", "unique", "check"})) return true;
  if (of_table) return is(at, {"foreign"});
  if (is(at, {"default"})) return !is(at - 1, {"set"});
  if (is(at, {"not"})) return is(at + 1, {"null"});
  if (is(at, {"null"})) return !is(at - 1, {"set", "not", "default", "+", "-"});
  if (is(at, {"generated"})) return is(at + 1, {"always"}) && is(at + 2, {"as"});
  if (is(at, {"as"})) return !is(at - 1, {"always"}) || !is(at - 2, {"generated"});
  return is(at, {"references", "collate"});
}

Clause::Kind KindOfClause(const SqlToken& word) {
  if (word.Is("primary")) return Clause::kPrimaryKey;
  if (word.Is("unique")) return Clause::kUnique;
  if (word.Is("not")) return Clause::kNotNull;
  if (word.Is("check")) return Clause::kCheck;
  if (word.Is("default")) return Clause::kDefault;
  if (word.Is("collate")) return Clause::kCollate;
  if (word.IsOneOf({"references", "foreign"})) return Clause::kForeignKey;
  return word.IsOneOf({"generated", "as"}) ? Clause::kGenerated : Clause::kOther;
}

// A literal such as -1.5e+3 or x'00' is several tokens, with no blanks after the sign.
std::string_view LiteralAtStart(TokenSpan tokens) {
  std::size_t last = tokens.size() > 1 && tokens[0].IsOneOf({"+", "-"}) ? 1 : 0;
  while (last + 1 < tokens.size() && EndOfText(tokens[last].text) == tokens[last + 1].text.data()) ++last;
  return SpanOf(tokens[0], tokens[last]);
}

Clause ParseClause(const char* after, TokenSpan tokens) {
  Clause clause{.gap = {after, tokens[0].text.data()}, .text = std::string(SpanOf(tokens[0], tokens.back()))};
  if (tokens[0].Is("constraint")) tokens = tokens.subspan(std::min<std::size_t>(2, tokens.size()));
  if (tokens.empty()) return clause;
  clause.kind = KindOfClause(tokens[0]);
  if (tokens.size() < 2 || tokens[0].Is("references")) return clause;
  if (clause.kind == Clause::kCollate) {
    clause.argument = FoldName(tokens[1].Name());
  } else if (clause.kind == Clause::kDefault && !tokens[1].Is("(")) {
    clause.argument = LiteralAtStart(tokens.subspan(1));
  }
  for (std::size_t i = 1; i < tokens.size(); i = NextOutsideBrackets(tokens, i)) {
    if (tokens[i].Is("(") && clause.argument.empty())
      clause.argument = SpanOf(tokens[i], tokens[ClosingBracket(tokens, i)]);
    clause.stored |= tokens[i].Is("stored");
    clause.descending |= tokens[i].Is("desc");
  }
  clause.autoincrements =
      std::ranges::any_of(tokens, [](const SqlToken& t) { return t.Is("autoincrement"); });
  return clause;
}

// `after` is the end of the text before them.
void ParseClauses(const char* after, TokenSpan tokens, bool of_table, std::vector<Clause>& clauses) {
  for (std::size_t first = 0, end = 0; first < tokens.size(); first = end) {
    const bool named =
        tokens[first].Is("constraint") && first + 2 < tokens.size() && !tokens[first + 2].Is("constraint");
    end = NextOutsideBrackets(tokens, named ? first + 2 : first);
    while (end < tokens.size() && !StartsClause(tokens, end, of_table))
      end = NextOutsideBrackets(tokens, end);
    clauses.push_back(ParseClause(after, tokens.subspan(first, end - first)));
    after = EndOfText(tokens[end - 1].text);
  }
}

// The declared type as SQLite sees it, folded. It takes quotes off twice, and in two ways.
std::string PlainType(const ColumnSyntax& column) {
  constexpr std::string_view kQuotes = "\"'`[";
  std::string type = column.type;
  // It reads GENERATED ALWAYS as part of the type, and cuts that off again, but not a comment before it.
  if (!type.empty() && !type.ends_with(')') && !column.clauses.empty() &&
      SameName(column.clauses[0].text.substr(0, 9), "generated")) {
    const std::string& gap = column.clauses[0].gap;
    type += gap.substr(0, gap.find_last_not_of(" \t\r\n\f") + 1);
  }
  if (type.find_first_of(kQuotes) != 0) return FoldName(type);
  if (type.size() > 2 && type.find_first_of(kQuotes, 1) >= type.size() - 1)
    return FoldName(type.substr(1, type.size() - 2));
  return FoldName(Tokenize(type)[0].Name());
}

// Only a type of that one word makes a key the rowid.
bool IsDeclaredInteger(const ColumnSyntax& column) {
  return PlainType(column) == "integer" && Tokenize(column.type).size() == 1;
}

std::optional<std::vector<KeyTerm>> ParseKeyTerms(const TableSyntax& table, std::string_view list) {
  std::vector<KeyTerm> terms;
  for (const std::string_view part : TableParts(list)) {
    const std::vector<SqlToken> tokens = Tokenize(part);
    const auto name = std::ranges::find_if(tokens, [](const SqlToken& token) { return !token.Is("("); });
    const std::size_t column = name == tokens.end() ? table.columns.size() : table.IndexOf(name->Name());
    if (column == table.columns.size()) return std::nullopt;
    KeyTerm& term = terms.emplace_back(KeyTerm{column, table.columns[column].Collation()});
    for (std::size_t i = 1; i < tokens.size(); ++i) {
      if (tokens[i - 1].Is("collate")) term.collation = FoldName(tokens[i].Name());
    }
  }
  return terms;
}

}  // namespace

ColumnSyntax ParseColumn(std::string_view definition) {
  const std::vector<SqlToken> tokens = Tokenize(definition);
  if (tokens.empty()) return {};
  ColumnSyntax column{.gap = ", ", .name = tokens[0].Name(), .written_name = std::string(tokens[0].text)};
  std::size_t end = 1;
  while (end < tokens.size() && !StartsClause(tokens, end, false) &&
         !tokens[end].IsOneOf({"not", "deferrable"}))
    end = NextOutsideBrackets(tokens, end);
  if (end > 1) {
    column.type_gap.assign(EndOfText(tokens[0].text), tokens[1].text.data());
    column.type = SpanOf(tokens[1], tokens[end - 1]);
  }
  ParseClauses(EndOfText(tokens[end - 1].text), TokenSpan(tokens).subspan(end), false, column.clauses);
  return column;
}

const Clause* ColumnSyntax::Find(Clause::Kind kind) const {
  const auto found =
      std::find_if(clauses.rbegin(), clauses.rend(), [&](const Clause& c) { return c.kind == kind; });
  return found == clauses.rend() ? nullptr : &*found;
}

bool ColumnSyntax::IsVirtual() const {
  const Clause* formula = Find(Clause::kGenerated);
  return formula != nullptr && !formula->stored;
}

std::string ColumnSyntax::Collation() const {
  const Clause* collate = Find(Clause::kCollate);
  return collate == nullptr ? "binary" : collate->argument;
}

std::string ColumnSyntax::Sql() const {
  std::string sql = written_name + type_gap + type;
  for (const Clause& clause : clauses) {
    // A clause that has gone may have been all that kept two words apart.
    const bool touches = clause.gap.empty() && sql.find_last_of(")'\"`]") != sql.size() - 1;
    sql += (touches ? " " : clause.gap) + clause.text;
  }
  return sql;
}

std::optional<TableSyntax> TableSyntax::Parse(std::string_view sql) {
  const std::vector<std::string_view> parts = TableParts(sql);
  if (parts.empty()) return std::nullopt;
  TableSyntax table{.head = {sql.data(), parts[0].data()}, .tail = {EndOfText(parts.back()), EndOfText(sql)}};
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const std::vector<SqlToken> tokens = Tokenize(parts[i]);
    if (i > 0 && (!table.constraints.empty() || StartsClause(tokens, 0, true))) {
      ParseClauses(EndOfText(parts[i - 1]), tokens, true, table.constraints);
      continue;
    }
    table.columns.push_back(ParseColumn(parts[i]));
    if (i > 0) table.columns.back().gap.assign(EndOfText(parts[i - 1]), parts[i].data());
  }
  for (const SqlToken& option : Tokenize(table.tail)) {
    table.has_rowid &= !option.Is("rowid");
    table.strict |= option.Is("strict");
  }
  return table;
}

std::string TableSyntax::Sql() const {
  std::string sql = head;
  for (const ColumnSyntax& column : columns)
    sql += (&column == columns.data() ? "" : column.gap) + column.Sql();
  for (const Clause& clause : constraints) {
    const bool lacks_comma = &clause == constraints.data() && Tokenize(clause.gap).empty();
    sql += (lacks_comma ? "," : "") + clause.gap + clause.text;
  }
  return sql + tail;
}

std::size_t TableSyntax::IndexOf(std::string_view column) const {
  return std::ranges::find_if(columns, [&](const ColumnSyntax& c) { return SameName(c.name, column); }) -
         columns.begin();
}

std::string_view TableSyntax::AffinityOf(const ColumnSyntax& column) const {
  const std::string type = PlainType(column);
  const auto has = [&](const char* part) { return type.contains(part); };
  if (has("int")) return "INT";
  if (has("char") || has("clob") || has("text")) return "TEXT";
  if (has("blob") || column.type.empty() || (strict && type == "any")) return "BLOB";
  return has("real") || has("floa") || has("doub") ? "REAL" : "NUMERIC";
}

std::optional<PrimaryKey> TableSyntax::Key() const {
  PrimaryKey key;
  bool descending_column = false;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const Clause* clause = columns[i].Find(Clause::kPrimaryKey);
    if (clause == nullptr) continue;
    key = {.terms = {{i, columns[i].Collation()}}, .autoincrements = clause->autoincrements};
    descending_column = clause->descending;
  }
  for (const Clause& clause : constraints) {
    if (clause.kind != Clause::kPrimaryKey) continue;
    const auto terms = ParseKeyTerms(*this, clause.argument);
    if (!terms) return std::nullopt;
    key = {.terms = *terms, .autoincrements = clause.autoincrements};
  }
  // By an old slip that SQLite keeps, INTEGER PRIMARY KEY DESC is not the rowid.
  if (key.terms.size() == 1 && IsDeclaredInteger(columns[key.terms[0].column]) && !descending_column) {
    key.is_rowid = has_rowid;
    key.terms[0].collation = columns[key.terms[0].column].Collation();
  }
  if (has_rowid) return key;
  std::vector<KeyTerm> distinct;
  for (const KeyTerm& term : key.terms) {
    if (!std::ranges::contains(distinct, term)) distinct.push_back(term);
  }
  key.terms = std::move(distinct);
  return key.terms.empty() ? std::nullopt : std::optional(key);
}

std::set<std::string> ColumnsNamedIn(std::string_view expression) {
  std::set<std::string> names;
  const std::vector<SqlToken> tokens = Tokenize(expression);
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const bool is_function = i + 1 < tokens.size() && tokens[i + 1].Is("(");
    if (tokens[i].IsName() && !is_function && (i == 0 || !tokens[i - 1].IsOneOf({"collate", "as"})))
      names.insert(FoldName(tokens[i].Name()));
  }
  return names;
}

std::set<std::string> ColumnsNamedIn(const Clause& clause) {
  if (clause.kind == Clause::kCheck || clause.kind == Clause::kGenerated)
    return ColumnsNamedIn(clause.argument);
  if (clause.kind == Clause::kDefault || clause.kind == Clause::kCollate) return {};
  return MentionedNames(clause.argument);  // In a list of columns, a string is a name too.
}

}  // namespace redoubt
