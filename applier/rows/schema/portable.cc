#include "applier/rows/schema/portable.h"

#include <fmt/format.h>

#include <algorithm>

#include "applier/rows/schema/expression.h"
#include "applier/rows/schema/scratch.h"
#include "applier/rows/schema/sql_tokens.h"
#include "applier/rows/text.h"

namespace redoubt {
namespace {

constexpr char kNotAccepted[] = "SQLite " SQLITE_VERSION " does not accept it";

std::string WhyNeedsOneOf(const std::set<std::string>& named, const std::set<std::string>& unlike) {
  const auto needed =
      std::ranges::find_if(named, [&](const std::string& name) { return unlike.contains(name); });
  return needed == named.end() ? "" : WhyDependent(*needed);
}

std::string WithBuiltInCollations(std::string_view sql) {
  std::string result;
  const char* copied_to = sql.data();
  const std::vector<SqlToken> tokens = Tokenize(sql);
  for (std::size_t i = 1; i < tokens.size(); ++i) {
    if (!tokens[i - 1].Is("collate") || IsBuiltInCollation(FoldName(tokens[i].Name()))) continue;
    result.append(copied_to, tokens[i].text.data()).append(" binary ");
    copied_to = tokens[i].text.data() + tokens[i].text.size();
  }
  return result.append(copied_to, sql.data() + sql.size());
}

class TableAdapter {
 public:
  TableAdapter(std::string_view name, const TableSyntax& source, Destination destination)
      : name_(name), source_(source), destination_(destination), result_{.syntax = source} {}

  PortableTable Adapt() {
    TableSyntax& table = result_.syntax;
    DropCollations();
    while (std::erase_if(table.columns, [&](const ColumnSyntax& column) { return DropsVirtual(column); }) >
           0) {
    }
    for (ColumnSyntax& column : table.columns)
      std::erase_if(column.clauses, [&](const Clause& clause) { return Drops(clause, &column); });
    std::erase_if(table.constraints, [&](const Clause& clause) { return Drops(clause, nullptr); });
    // Some versions let a generated column hold any type, which others, or a plain column, would refuse.
    const auto is_or_was_generated = [&](const ColumnSyntax& column) {
      return source_.columns[source_.IndexOf(column.name)].Find(Clause::kGenerated) != nullptr;
    };
    if (table.strict && std::ranges::any_of(table.columns, is_or_was_generated)) DropStrict();

    Connection scratch = OpenScratchDatabase();
    if (!CanPrepare(scratch, table.Sql())) KeepColumnsAndKey();
    result_.sql = table.Sql();
    return std::move(result_);
  }

 private:
  void Note(const ColumnSyntax* column, std::string_view what, std::string_view reason) {
    result_.left_out.push_back(fmt::format("{}{}{}: {} is left out, because {}", name_,
                                           column != nullptr ? "." : "",
                                           column != nullptr ? column->name : "", what, reason));
  }

  // Values that are distinct under any collation are distinct as bytes, so the key still holds.
  void DropCollations() {
    for (ColumnSyntax& column : result_.syntax.columns) {
      if (IsBuiltInCollation(column.Collation())) continue;
      Note(&column, "the collation", WhyCollationIsUnknown(column.Find(Clause::kCollate)->text));
      std::erase_if(column.clauses, [](const Clause& clause) { return clause.kind == Clause::kCollate; });
      result_.unlike.insert(FoldName(column.name));
    }
    for (Clause& clause : result_.syntax.constraints) {
      const std::string reason = clause.kind == Clause::kPrimaryKey ? WhyCollationIsUnknown(clause.text) : "";
      if (reason.empty()) continue;
      Note(nullptr, "the key's collation", reason);
      clause.text = WithBuiltInCollations(clause.text);
      clause.argument = WithBuiltInCollations(clause.argument);
    }
  }

  bool DropsVirtual(const ColumnSyntax& column) {
    const std::string reason = column.IsVirtual() ? WhyNotComputed(column) : "";
    if (reason.empty()) return false;
    Note(&column, "the virtual column", reason);
    result_.unlike.insert(FoldName(column.name));
    return true;
  }

  bool Drops(const Clause& clause, const ColumnSyntax* column) {
    std::string reason;
    if (clause.kind == Clause::kGenerated && clause.stored) {
      reason = destination_ == Destination::kReplica ? "the column holds the source's values"
                                                     : WhyNotComputed(*column);
    } else if (clause.kind == Clause::kCheck) {
      reason = WhyNotEvaluated(clause);
      if (reason.empty() && destination_ == Destination::kReplica)
        reason = WhyExpressionMayVary(clause.argument, source_);
    } else if (clause.kind == Clause::kUnique) {
      reason = WhyNeedsOneOf(column != nullptr ? std::set{FoldName(column->name)} : ColumnsNamedIn(clause),
                             result_.unlike);
      if (reason.empty()) reason = WhyCollationIsUnknown(clause.text);
    } else if (clause.kind == Clause::kForeignKey) {
      for (const std::string& name : ColumnsNamedIn(clause)) {
        if (result_.unlike.contains(name) && result_.syntax.IndexOf(name) == result_.syntax.columns.size())
          reason = WhyDependent(name);
      }
    } else if (clause.kind == Clause::kDefault && clause.argument.starts_with('(')) {
      reason = WhyNotEvaluated(clause);  // Rows come with all their values, so its own does not matter.
    }
    if (!reason.empty()) Note(column, clause.text, reason);
    return !reason.empty();
  }

  std::string WhyNotComputed(const ColumnSyntax& column) {
    const Clause& formula = *column.Find(Clause::kGenerated);
    const std::string reason = WhyExpressionMayVary(formula.argument, source_, source_.AffinityOf(column));
    return reason.empty() ? WhyNotEvaluated(formula) : reason;
  }

  std::string WhyNotEvaluated(const Clause& clause) {
    for (const std::string& reason :
         {WhyCollationIsUnknown(clause.argument), WhyNeedsOneOf(ColumnsNamedIn(clause), result_.unlike)}) {
      if (!reason.empty()) return reason;
    }
    if (!bare_table_) {
      std::string columns;
      for (const ColumnSyntax& column : source_.columns)
        columns += (columns.empty() ? "" : ",") + QuoteName(column.name);
      bare_table_ = OpenScratchDatabase();
      TryStatement(*bare_table_, fmt::format("CREATE TABLE {}({})", QuoteName(name_), columns));
    }
    return CanPrepare(*bare_table_, fmt::format("SELECT {} FROM {}", clause.argument, QuoteName(name_)))
               ? ""
               : kNotAccepted;
  }

  void DropStrict() {
    TableSyntax& table = result_.syntax;
    for (ColumnSyntax& column : table.columns) {
      if (table.AffinityOf(column) == "BLOB") column.type = "BLOB";  // ANY would be numeric.
    }
    Note(nullptr, "STRICT", "the source need not have checked the types of generated columns");
    table.strict = false;
    table.tail = table.has_rowid ? ")" : ") WITHOUT ROWID";
  }

  // The last resort, for syntax that is not known at all.
  void KeepColumnsAndKey() {
    TableSyntax& table = result_.syntax;
    const PrimaryKey key = table.Key().value_or(PrimaryKey());
    std::string columns, terms;
    for (const KeyTerm& term : key.terms) {
      terms += fmt::format("{}{} COLLATE {}", terms.empty() ? "" : ", ",
                           QuoteName(table.columns[term.column].name), term.collation);
    }
    for (const ColumnSyntax& column : table.columns) {
      if (column.IsVirtual()) {
        result_.unlike.insert(FoldName(column.name));
        continue;
      }
      const bool is_rowid = key.is_rowid && &column == &table.columns[key.terms[0].column];
      columns += fmt::format("{}{} {} COLLATE {}", columns.empty() ? "" : ", ", QuoteName(column.name),
                             is_rowid ? "INTEGER" : table.AffinityOf(column), column.Collation());
      const Clause* value = column.Find(Clause::kDefault);
      if (value != nullptr && !value->argument.empty()) columns += " DEFAULT " + value->argument;
    }
    if (!terms.empty())
      columns += fmt::format(", PRIMARY KEY ({}{})", terms, key.autoincrements ? " AUTOINCREMENT" : "");
    const std::string sql = fmt::format("CREATE TABLE {}({}){}", QuoteName(name_), columns,
                                        table.has_rowid ? "" : " WITHOUT ROWID");
    table = TableSyntax::Parse(sql).value_or(table);
    Note(nullptr, "all but the stored columns and the key", kNotAccepted);
  }

  std::string_view name_;
  const TableSyntax& source_;
  Destination destination_;
  PortableTable result_;
  std::optional<Connection> bare_table_;
};

}  // namespace

bool PortableTable::Computes(std::string_view column) const {
  const std::size_t index = syntax.IndexOf(column);
  return index < syntax.columns.size() && syntax.columns[index].Find(Clause::kGenerated) != nullptr;
}

PortableTable MakePortable(std::string_view name, std::string_view create_table_sql,
                           Destination destination) {
  const std::string sql = WithoutDigitSeparators(create_table_sql);
  const std::optional<TableSyntax> source = TableSyntax::Parse(sql);
  return source ? TableAdapter(name, *source, destination).Adapt() : PortableTable{.sql = sql};
}

std::string WhyIndexIsLeftOut(std::string_view sql, const PortableTable* table) {
  const std::string plain = WithoutDigitSeparators(sql);
  const std::string_view body = FromFirstBracket(plain);
  if (std::string reason = WhyCollationIsUnknown(body); !reason.empty()) return reason;
  std::vector<std::string_view> expressions = TableParts(body);
  if (expressions.empty()) return kNotAccepted;
  expressions.emplace_back(expressions.back().end(), body.end());  // The WHERE.
  const TableSyntax unknown;
  for (const std::string_view expression : expressions) {
    std::string reason = WhyExpressionMayVary(expression, table != nullptr ? table->syntax : unknown);
    if (!reason.empty()) return reason;
  }
  if (table == nullptr) return "";
  if (std::string reason = WhyNeedsOneOf(ColumnsNamedIn(body), table->unlike); !reason.empty()) return reason;
  Connection scratch = OpenScratchDatabase();
  return TryStatement(scratch, table->sql) && CanPrepare(scratch, plain) ? "" : kNotAccepted;
}

std::string WhyViewIsLeftOut(std::string_view sql, Destination destination) {
  Connection scratch = OpenScratchDatabase();
  if (!CanPrepare(scratch, WithoutDigitSeparators(sql))) return kNotAccepted;
  if (destination == Destination::kReplay) return "";
  const std::string reason = WhyCollationIsUnknown(sql);
  return reason.empty() ? WhyViewMayVary(sql) : reason;
}

std::string WhyTriggerIsLeftOut(std::string_view sql) {
  for (const std::string target : {"CREATE TABLE {}(a)", "CREATE VIEW {} AS SELECT 1"}) {
    Connection scratch = OpenScratchDatabase();
    TryStatement(scratch, ReplaceAll(target, "{}", QuoteName(TargetOf(sql))));
    if (CanPrepare(scratch, WithoutDigitSeparators(sql))) return "";
  }
  return kNotAccepted;
}

std::string WhyDependent(std::string_view needed) {
  return fmt::format("it needs {}, which is not here as the source has it", needed);
}

std::string WithoutColumns(std::string_view create_table_sql, const std::set<std::string>& folded_columns) {
  std::optional<TableSyntax> table = TableSyntax::Parse(create_table_sql);
  if (!table) return std::string(create_table_sql);
  std::set<std::string> gone = folded_columns;
  const auto needs_one = [&](const Clause& clause) {
    return std::ranges::any_of(ColumnsNamedIn(clause),
                               [&](const std::string& name) { return gone.contains(name); });
  };
  const auto goes = [&](const ColumnSyntax& column) {
    if (column.IsVirtual() && needs_one(*column.Find(Clause::kGenerated))) gone.insert(FoldName(column.name));
    return gone.contains(FoldName(column.name));
  };
  while (std::erase_if(table->columns, goes) > 0) {
  }
  for (ColumnSyntax& column : table->columns) std::erase_if(column.clauses, needs_one);
  std::erase_if(table->constraints, needs_one);
  return table->Sql();
}

}  // namespace redoubt
