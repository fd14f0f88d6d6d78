#include "applier/rows/filter/outlining.h"

#include <algorithm>
#include <map>

#include "applier/rows/filter/moved_values.h"
#include "applier/rows/schema/sql_tokens.h"
#include "applier/rows/text.h"

namespace redoubt {
namespace {

using Intakes = std::map<const SchemaObject*, std::set<Intake>>;

bool IsCommonplaceColumn(const std::string& name, std::string_view definition) {
  static const Names kNames = {"id", "created", "updated", "modified", "timestamp", "createdat", "updatedat"};
  static const Names kWords = {"references", "date", "datetime", "time", "timestamp", "timestamptz"};
  const std::string folded = FoldName(name);
  if (kNames.contains(folded) || folded.ends_with("_id") || folded.ends_with("_at") || name.ends_with("Id"))
    return true;
  const std::vector<SqlToken> tokens = Tokenize(definition);
  return tokens.size() > 1 && std::any_of(tokens.begin() + 1, tokens.end(), [](const SqlToken& token) {
           return kWords.contains(FoldName(token.text));
         });
}

std::vector<ColumnOutline> OutlineColumns(const Schema& schema, const SchemaObject& table) {
  std::vector<ColumnOutline> columns;
  const auto add = [&](const std::string& name, std::string_view definition, bool key, bool generated) {
    const bool commonplace = key || IsCommonplaceColumn(name, definition);
    columns.push_back({name,
                       static_cast<std::uint8_t>((key ? ColumnOutline::kKey : 0) |
                                                 (commonplace ? ColumnOutline::kCommonplace : 0) |
                                                 (generated ? ColumnOutline::kGenerated : 0)),
                       MentionedNames(definition)});
  };
  if (table.kind == SchemaChange::kVirtualTable) {
    for (const std::string_view argument : TableParts(table.sql)) {
      const std::vector<SqlToken> tokens = Tokenize(argument);
      if (tokens.size() == 1 || !tokens[1].Is("=")) add(tokens[0].Name(), "", false, false);
    }
  } else if (const TableShape* shape = schema.TryShapeOf(table)) {
    for (const DeclaredColumn& column : shape->declared())
      add(column.name, column.definition, column.key_position > 0, column.kind != DeclaredColumn::kOrdinary);
  }
  Names all;
  for (const ColumnOutline& column : columns) all.insert(FoldName(column.name));
  for (ColumnOutline& column : columns) {
    std::erase_if(column.mentions, [&](const std::string& name) {
      return !all.contains(name) || SameName(name, column.name);
    });
  }
  return columns;
}

// Notes a table, or the tables under a view.
void AddIntake(const Schema& schema, Intake intake, std::set<Intake>& intakes) {
  std::set<const SchemaObject*> views;
  Names tables;
  for (std::vector<std::string> open = {intake.table}; !open.empty();) {
    const std::string name = std::move(open.back());
    open.pop_back();
    const SchemaObject* object = schema.Find(name);
    if (object == nullptr || object->kind != SchemaChange::kView) {
      tables.insert(name);
    } else if (views.insert(object).second) {
      for (const std::string& under : QueriedNames(object->sql)) open.push_back(under);
      intake.columns.merge(MentionedNames(object->sql));
      intake.columns.erase("*");  // Whoever reads the view names the columns that it takes.
    }
  }
  for (const std::string& table : tables) intakes.insert({table, intake.columns, intake.is_index});
}

void FindIndexedTables(const Schema& schema, const SchemaObject& table, Intakes& intakes) {
  Names all;
  const std::vector<std::string_view> arguments = TableParts(table.sql);
  for (const std::string_view argument : arguments) all.merge(MentionedNames(argument));
  // FTS4 takes all columns of its content table if it names none.
  if (std::ranges::all_of(arguments, [](std::string_view each) { return each.find('=') != each.npos; }))
    all.insert("*");
  for (const std::string_view argument : arguments) {
    const std::vector<SqlToken> tokens = Tokenize(argument);
    const std::string name = FoldName(tokens.back().Name());
    // A content table may be yet to be made.
    if ((tokens.size() > 2 && tokens[0].Is("content") && !name.empty()) || schema.Find(name) != nullptr)
      AddIntake(schema, {name, all, true}, intakes[&table]);
  }
}

void FindTriggerTargets(const Schema& schema, const SchemaObject& trigger, Intakes& intakes) {
  const std::vector<SqlToken> tokens = Tokenize(trigger.sql);
  for (auto word = tokens.begin(); tokens.end() - word > 2; ++word) {
    const SchemaObject* target = word->Is("into") ? schema.FindTable((word + 1)->Name()) : nullptr;
    if (target == nullptr) continue;
    const auto end =
        std::find_if(word, tokens.end() - 1, [](const SqlToken& token) { return token.Is(";"); });
    Names of_row;
    for (auto token = word; end - token > 2; ++token) {
      if ((SameName(token->Name(), "new") || SameName(token->Name(), "old")) && (token + 1)->Is("."))
        of_row.insert(FoldName((token + 2)->Name()));
    }
    AddIntake(schema, {FoldName(trigger.table), of_row}, intakes[target]);
    const std::string_view statement(word->text.data(), end->text.data());
    for (const std::string& queried : QueriedNames(statement))
      AddIntake(schema, {queried, MentionedNames(statement)}, intakes[target]);
  }
}

class Outliner {
 public:
  explicit Outliner(const Schema& schema) : schema_(schema) {
    for (const SchemaObject& object : schema.objects()) {
      if (object.kind == SchemaChange::kVirtualTable) FindIndexedTables(schema, object, intakes_);
      if (object.kind == SchemaChange::kTrigger) FindTriggerTargets(schema, object, intakes_);
      if (!object.owner.empty())
        intakes_[schema.Find(object.owner)].insert({FoldName(object.name), {"*"}, true});
    }
  }

  const std::set<Intake>& IntakesOf(const SchemaObject* table) const {
    static const std::set<Intake> kNone;
    const auto found = intakes_.find(table);
    return found == intakes_.end() ? kNone : found->second;
  }

  std::optional<TableOutline> Of(const SchemaObject* table) const {
    if (table == nullptr) return std::nullopt;
    return TableOutline{table->name, table->owner, table->kind == SchemaChange::kVirtualTable,
                        OutlineColumns(schema_, *table), IntakesOf(table)};
  }

 private:
  const Schema& schema_;
  Intakes intakes_;
};

bool InSameTree(const TablePair& pair) {
  return pair.before != nullptr && pair.after != nullptr && pair.before->root == pair.after->root &&
         pair.before->rowid == pair.after->rowid;
}

}  // namespace

std::vector<TableOutline> OutlineTables(const Schema& schema) {
  const Outliner outliner(schema);
  std::vector<TableOutline> tables;
  for (const SchemaObject& object : schema.objects()) {
    if (object.IsTable()) tables.push_back(*outliner.Of(&object));
  }
  return tables;
}

Migration OutlineMigration(const DatabasePages& old_pages, const Schema& before,
                           const DatabasePages& new_pages, const Schema& after,
                           const std::vector<TablePair>& pairs) {
  const Outliner earlier(before), later(after);
  // A table that is made anew just as it was may have given its rows to one that came, or have those of one
  // that went.
  const bool any_came_or_went = std::ranges::any_of(
      pairs, [](const TablePair& pair) { return pair.after == nullptr || pair.before == nullptr; });
  const auto differs = [&](const TablePair& pair) {
    return pair.before == nullptr || pair.after == nullptr || pair.before->sql != pair.after->sql ||
           pair.before->name != pair.after->name || pair.before->owner != pair.after->owner ||
           (any_came_or_went && !InSameTree(pair)) ||
           earlier.IntakesOf(pair.before) != later.IntakesOf(pair.after);
  };
  std::set<std::string> families;  // A virtual table and its shadow tables share their verdict.
  for (const TablePair& pair : pairs) {
    if (pair.after != nullptr && differs(pair)) families.insert(pair.after->subject());
  }
  Migration migration;
  for (const TablePair& pair : pairs) {
    if (pair.after == nullptr || families.contains(pair.after->subject()))
      migration.push_back({earlier.Of(pair.before), later.Of(pair.after), InSameTree(pair)});
  }
  FindMovedValues(old_pages, before, new_pages, after, migration);
  return migration;
}

}  // namespace redoubt
