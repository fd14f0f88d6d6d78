#include "applier/rows/schema/schema_plan.h"

#include <algorithm>
#include <utility>

#include "applier/rows/schema/broken_objects.h"
#include "applier/rows/schema/scratch.h"
#include "applier/rows/schema/sql_tokens.h"
#include "applier/rows/schema/table_edit.h"
#include "applier/rows/text.h"

namespace redoubt {
namespace {

// Whether its ALTER TABLE may rewrite other definitions.
bool RewritesOthers(const PlannedTable& table) {
  return table.before != nullptr && table.after != nullptr &&
         (table.before->name != table.after->name || (table.alter && table.alter->rewrites_others));
}

bool MentionsAny(std::string_view sql, const std::set<std::string>& folded) {
  return !folded.empty() && std::ranges::any_of(MentionedNames(sql), [&](const std::string& name) {
    return folded.contains(name);
  });
}

// Writes the statements for given tables and other objects, in an order that works.
class SchemaPlanner {
 public:
  SchemaPlanner(const Schema& before, const Schema& after, std::vector<PlannedTable> tables)
      : before_(before), after_(after), plan_{.tables = std::move(tables)} {}

  using ObjectTest = std::function<bool(const SchemaObject&)>;

  SchemaPlan Plan(const ObjectTest& goes, const ObjectTest& comes) {
    for (const auto kind : {SchemaChange::kTrigger, SchemaChange::kView, SchemaChange::kIndex}) {
      for (const SchemaObject& object : before_.objects()) {
        if (object.kind == kind && goes(object)) DropObject(object);
      }
    }
    // A virtual table is a bare row of the schema, which must not be there without its shadow tables.
    DropTables(SchemaChange::kVirtualTable);
    DropTables(SchemaChange::kTable);
    const std::size_t first_alter = plan_.before_rows.size();
    RenameTables();
    AlterColumns();
    RedefineTables(first_alter);
    CreateTables(SchemaChange::kTable);
    CreateTables(SchemaChange::kVirtualTable);
    for (const auto kind : {SchemaChange::kIndex, SchemaChange::kView, SchemaChange::kTrigger}) {
      for (const SchemaObject& object : after_.objects()) {
        if (object.kind == kind && comes(object)) plan_.after_rows.push_back(CreationOf(object));
      }
    }
    return std::move(plan_);
  }

 private:
  void Add(SchemaChange::Action action, const TablePair& table, std::string sql) {
    plan_.before_rows.push_back(ChangeOfTable(action, table, std::move(sql)));
  }

  void DropObject(const SchemaObject& object) {
    plan_.before_rows.push_back({.action = SchemaChange::kDrop,
                                 .object = object.kind,
                                 .name = object.name,
                                 .sql = DropSql(object.kind, object.name),
                                 .tables = object.tables});
  }

  void DropTables(SchemaChange::Object kind) {
    for (const PlannedTable& table : plan_.tables) {
      if (table.kept || table.before == nullptr || table.before->kind != kind) continue;
      Add(SchemaChange::kDrop, {table.before, nullptr}, DropSql(kind, table.before->name));
    }
  }

  void CreateTables(SchemaChange::Object kind) {
    for (const PlannedTable& table : plan_.tables) {
      if (table.kept || table.after == nullptr || table.after->kind != kind) continue;
      if (kind == SchemaChange::kVirtualTable || after_.TryShapeOf(*table.after) != nullptr)
        Add(SchemaChange::kCreate, table, CreationOf(*table.after).sql);
    }
  }

  void RenameTables() {
    std::vector<std::pair<const PlannedTable*, std::string>> moving;  // Each with its name at the moment.
    std::set<std::string> targets;
    for (const PlannedTable& table : plan_.tables) {
      if (!table.kept || table.before->name == table.after->name) continue;
      moving.emplace_back(&table, table.before->name);
      targets.insert(FoldName(table.after->name));
    }
    const auto rename = [&](const PlannedTable& table, std::string& name, const std::string& to) {
      Add(SchemaChange::kRename, table, RenameTableSql(name, to));
      plan_.before_rows.back().name = to;
      plan_.before_rows.back().former_name = std::exchange(name, to);
    };
    for (auto& [table, name] : moving) {
      if (targets.contains(FoldName(name))) rename(*table, name, std::string(kRenamingPrefix) + name);
    }
    for (auto& [table, name] : moving) rename(*table, name, table->after->name);
  }

  void AlterColumns() {
    for (const PlannedTable& table : plan_.tables) {
      if (!table.alter) continue;
      for (const std::string& sql : table.alter->statements) Add(SchemaChange::kAlter, table, sql);
    }
  }

  // A rename rewrites other tables' foreign keys, or leaves them, as the application had it set. This sees
  // what the planned statements do to them, and puts right what differs.
  void RedefineTables(std::size_t first_alter) {
    std::set<std::string> renamed;
    for (const PlannedTable& table : plan_.tables) {
      if (table.kept && RewritesOthers(table)) renamed.insert(FoldName(table.before->name));
    }
    std::vector<const PlannedTable*> affected;
    for (const PlannedTable& table : plan_.tables) {
      if (!table.kept || table.after->kind != SchemaChange::kTable) continue;
      if (table.before->sql != table.after->sql || table.alter || MentionsAny(table.before->sql, renamed))
        affected.push_back(&table);
    }
    if (affected.empty()) return;

    std::optional<Connection> scratch = Rehearse(affected, first_alter);
    for (const PlannedTable* table : affected) {
      const SchemaObject& now = *table->after;
      const bool as_it_should_be = scratch && IsStoredAs(*scratch, now.name, now.sql);
      if (as_it_should_be && table->before->sql == now.sql) continue;
      Add(as_it_should_be ? SchemaChange::kImplied : SchemaChange::kRedefine, *table,
          RedefineSql(now.name, now.sql));
    }
  }

  // The tables after the planned statements; nothing if this SQLite cannot tell.
  std::optional<Connection> Rehearse(const std::vector<const PlannedTable*>& tables,
                                     std::size_t first_alter) const {
    try {
      Connection scratch = OpenScratchDatabase(after_.encoding());
      for (const PlannedTable* table : tables) RunWithStandIns(scratch, table->before->sql);
      for (const SchemaChange& change : std::span(plan_.before_rows).subspan(first_alter))
        RunWithStandIns(scratch, change.sql);
      return scratch;
    } catch (const SqliteError&) {
      return std::nullopt;
    }
  }

  const Schema& before_;
  const Schema& after_;
  SchemaPlan plan_;
};

PlannedTable PlanTable(const Schema& before, const Schema& after, const TablePair& pair) {
  PlannedTable table{pair};
  if (pair.before == nullptr || pair.after == nullptr || pair.before->kind != pair.after->kind) return table;
  const bool same_name = pair.before->name == pair.after->name;
  if (same_name && pair.before->owner != pair.after->owner) return table;
  if (same_name && pair.before->sql == pair.after->sql) {
    table.kept = true;
  } else if (pair.after->kind == SchemaChange::kTable) {
    table.alter = GuessAlter(before, *pair.before, after, *pair.after);
    // Only its foreign keys followed a rename, which takes no understanding of the rest.
    table.kept = table.alter || (same_name && pair.before->root == pair.after->root &&
                                 DefineSameTable(pair.before->sql, pair.after->sql));
  }
  return table;
}

// Says which indexes, views and triggers can stay as they are.
class KeptObjects {
 public:
  KeptObjects(const Schema& before, const Schema& after, const std::vector<PlannedTable>& tables)
      : before_(before), after_(after) {
    for (const PlannedTable& table : tables) {
      if (table.kept) kept_tables_[table.after] = &table;
      if (RewritesOthers(table))
        disturbed_.insert({FoldName(table.before->name), FoldName(table.after->name)});
    }
    if (disturbed_.empty()) return;
    std::vector<const SchemaObject*> staying;
    staying.reserve(before.objects().size());
    for (const auto& [now, table] : kept_tables_) staying.push_back(table->before);
    for (const SchemaObject& object : before.objects()) {
      if (!object.IsTable() && object.kind != SchemaChange::kIndex && Contains(object))
        staying.push_back(&object);
    }
    broken_ = FindBrokenObjects(staying);
  }

  bool Contains(const SchemaObject& object) const {
    const bool trigger = object.kind == SchemaChange::kTrigger;
    const SchemaObject *was = before_.Find(object.name, trigger), *is = after_.Find(object.name, trigger);
    if (was == nullptr || is == nullptr || was->kind != is->kind) return false;
    const SchemaObject* base = after_.Find(is->table);
    const auto kept_table = kept_tables_.find(base);
    if (is->kind == SchemaChange::kIndex) {
      if (kept_table == kept_tables_.end() || kept_table->second->before != before_.Find(was->table))
        return false;
      const std::optional<AlterGuess>& alter = kept_table->second->alter;
      return alter ? alter->kept_indexes.contains(is->name) : was->sql == is->sql;
    }
    if (was->sql != is->sql || was->tables != is->tables || broken_.contains(was)) return false;
    // ALTER TABLE would rewrite it, though the application's did not.
    if (MentionsAny(is->sql, disturbed_)) return false;
    if (!trigger) return true;
    return kept_table != kept_tables_.end() ||
           (base != nullptr && base->kind == SchemaChange::kView && Contains(*base));
  }

 private:
  const Schema& before_;
  const Schema& after_;
  std::map<const SchemaObject*, const PlannedTable*> kept_tables_;
  std::set<std::string> disturbed_;
  std::set<const SchemaObject*> broken_;  // They make way for the ALTER TABLE, and come back.
};

}  // namespace

SchemaPlan PlanMigration(const Schema& before, const Schema& after) {
  std::vector<PlannedTable> tables;
  for (const TablePair& pair : PairTables(before, after)) tables.push_back(PlanTable(before, after, pair));
  const KeptObjects kept(before, after, tables);
  const auto changes = [&](const SchemaObject& object) { return !kept.Contains(object); };
  return SchemaPlanner(before, after, tables).Plan(changes, changes);
}

SchemaPlan PlanReplacement(const Schema& schema, const SubjectTest& wanted, bool whole) {
  std::vector<PlannedTable> tables;
  for (const TablePair& pair : PairTables(schema, schema)) {
    if (wanted(pair.after->subject())) tables.push_back({pair});
  }
  const auto is_wanted = [&](const SchemaObject& object) {
    return (whole && object.tables.empty()) ||
           std::any_of(object.tables.begin(), object.tables.end(), wanted);
  };
  return SchemaPlanner(schema, schema, std::move(tables)).Plan(is_wanted, is_wanted);
}

SchemaChange CreationOf(const SchemaObject& object) {
  if (object.kind == SchemaChange::kVirtualTable) {
    return ChangeOfTable(SchemaChange::kCreate, {nullptr, &object},
                         fmt::format("INSERT INTO sqlite_schema VALUES ('table', {0}, {0}, 0, {1})",
                                     QuoteText(object.name), QuoteText(object.sql)));
  }
  if (object.IsTable()) return ChangeOfTable(SchemaChange::kCreate, {nullptr, &object}, object.sql);
  return {.action = SchemaChange::kCreate,
          .object = object.kind,
          .name = object.name,
          .sql = object.sql,
          .tables = object.tables};
}

SchemaChange ChangeOfTable(SchemaChange::Action action, const TablePair& table, std::string sql) {
  const SchemaObject& latest = table.after != nullptr ? *table.after : *table.before;
  return {.action = action,
          .object = latest.kind,
          .name = latest.name,
          .sql = std::move(sql),
          .former_subject = table.before != nullptr ? table.before->subject() : "",
          .subject = table.after != nullptr ? table.after->subject() : ""};
}

}  // namespace redoubt
