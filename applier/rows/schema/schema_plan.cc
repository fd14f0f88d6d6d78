#include "applier/rows/schema/schema_plan.h"

#include <algorithm>
#include <utility>

#include "applier/rows/schema/sql_tokens.h"
#include "applier/rows/statement.h"
#include "applier/rows/text.h"

namespace redoubt {
namespace {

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
        if (object.kind == kind && comes(object)) CreateObject(object);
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

  void CreateObject(const SchemaObject& object) {
    if (object.kind == SchemaChange::kIndex) {
      const TableShape* shape = after_.TryShapeOf(*after_.FindTable(object.table));
      if (shape == nullptr || !shape->IsPortableIndex(object.sql)) return;
    }
    plan_.after_rows.push_back({.action = SchemaChange::kCreate,
                                .object = object.kind,
                                .name = object.name,
                                .sql = object.sql,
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
      if (kind == SchemaChange::kVirtualTable) {
        Add(SchemaChange::kCreate, table,
            fmt::format("INSERT INTO sqlite_schema VALUES ('table', {0}, {0}, 0, {1})",
                        QuoteText(table.after->name), QuoteText(table.after->sql)));
      } else if (const TableShape* shape = after_.TryShapeOf(*table.after)) {
        Add(SchemaChange::kCreate, table, shape->portable_sql());
      }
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
    const bool has_alters = first_alter < plan_.before_rows.size();
    std::vector<const PlannedTable*> affected;
    for (const PlannedTable& table : plan_.tables) {
      if (!table.kept || table.after->kind != SchemaChange::kTable) continue;
      if (!table.alter && !(has_alters && FoldName(table.after->sql).find("references") != std::string::npos))
        continue;
      const TableShape* shape = after_.TryShapeOf(*table.after);
      if (shape != nullptr && shape->is_portable()) affected.push_back(&table);
    }
    if (affected.empty()) return;

    Connection scratch = OpenScratchDatabase(after_.encoding());
    for (const PlannedTable* table : affected) Statement(scratch, table->before->sql).Run();
    for (const SchemaChange& change : std::span(plan_.before_rows).subspan(first_alter)) {
      Statement(scratch, change.sql).Run();
    }
    for (const PlannedTable* table : affected) {
      const SchemaObject& now = *table->after;
      const bool as_it_should_be = StoredSql(scratch, now.name) == now.sql;
      if (as_it_should_be && table->before->sql == now.sql) continue;
      Add(as_it_should_be ? SchemaChange::kImplied : SchemaChange::kRedefine, *table,
          fmt::format("UPDATE sqlite_schema SET sql = {} WHERE type = 'table' AND name = {}",
                      QuoteText(now.sql), QuoteText(now.name)));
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
    // A table that is passed on plainly has no foreign keys to follow.
    const TableShape* shape = after.TryShapeOf(*pair.after);
    table.kept = table.alter || (same_name && shape != nullptr && !shape->is_portable() &&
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
      if (table.before == nullptr || table.after == nullptr) continue;
      if (table.before->name == table.after->name && !(table.alter && table.alter->rewrites_others)) continue;
      disturbed_.insert({FoldName(table.before->name), FoldName(table.after->name)});
    }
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
    if (was->sql != is->sql || was->tables != is->tables || IsDisturbed(is->sql)) return false;
    if (!trigger) return true;
    return kept_table != kept_tables_.end() ||
           (base != nullptr && base->kind == SchemaChange::kView && Contains(*base));
  }

 private:
  // ALTER TABLE would rewrite it, though the application's did not.
  bool IsDisturbed(std::string_view sql) const {
    if (disturbed_.empty()) return false;
    const std::set<std::string> names = MentionedNames(sql);
    return std::any_of(names.begin(), names.end(),
                       [&](const std::string& name) { return disturbed_.contains(name); });
  }

  const Schema& before_;
  const Schema& after_;
  std::map<const SchemaObject*, const PlannedTable*> kept_tables_;
  std::set<std::string> disturbed_;
};

}  // namespace

SchemaPlan PlanMigration(const Schema& before, const Schema& after) {
  std::vector<PlannedTable> tables;
  for (const TablePair& pair : PairTables(before, after)) tables.push_back(PlanTable(before, after, pair));
  const KeptObjects kept(before, after, tables);
  const auto changes = [&](const SchemaObject& object) { return !kept.Contains(object); };
  try {
    return SchemaPlanner(before, after, tables).Plan(changes, changes);
  } catch (const SqliteError& error) {
    throw Unreadable(fmt::format("a change of schema is not understood: {}", error.what()));
  }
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
