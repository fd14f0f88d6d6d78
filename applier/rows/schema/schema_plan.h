// The DDL that turns one schema into another.
#pragma once

#include "applier/rows/schema/alter_guess.h"
#include "applier/rows/schema/table_pairing.h"

namespace redoubt {

struct PlannedTable : TablePair {
  // Whether the table stays, with its rows; else the old one is dropped and the new one made.
  bool kept = false;
  std::optional<AlterGuess> alter;
};

struct SchemaPlan {
  std::vector<SchemaChange> before_rows, after_rows;
  std::vector<PlannedTable> tables;
};

// Keeps all that it can.
SchemaPlan PlanMigration(const Schema& before, const Schema& after);

// Drops all of `before` and makes all of `after`, as far as they touch the subjects that are wanted.
using SubjectTest = std::function<bool(const std::string& subject)>;
SchemaPlan PlanReplacement(const Schema& schema, const SubjectTest& wanted, bool whole);

// The kCreate of an object.
SchemaChange CreationOf(const SchemaObject& object);
// A change to a table, under the names that it has before and after.
SchemaChange ChangeOfTable(SchemaChange::Action action, const TablePair& table, std::string sql);

}  // namespace redoubt
