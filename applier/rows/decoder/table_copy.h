// Whole tables as changes: for a first copy, and wherever a commit's own changes cannot be told.
#pragma once

#include "applier/rows/codec.h"
#include "applier/rows/schema/schema_plan.h"
#include "applier/rows/schema/sequences.h"

namespace redoubt {

// Drops and makes the `wanted` subjects, with all their rows, and the indexes, views and triggers on them.
// If `whole`, also what belongs to no table.
void CopyTables(PageView& database, const SubjectTest& wanted, bool whole, const EmitPayload& emit);

// Calls Existing for each object: tables, then indexes, views and triggers.
void DescribeSchema(PageView& database, CommitSink& sink);

TextEncoding EncodingOf(PageView& database);

SchemaChange ReloadOf(const SchemaObject& table);
// A reload, and the rows that can be read. Returns the greatest rowid, if there is one.
std::optional<std::int64_t> ReloadTable(const DatabasePages& pages, const Schema& schema,
                                        const SchemaObject& table, ChangeEncoder& out);

// Sets a table's rows in sqlite_sequence to `now`, unless the inserts have done so: they raise an
// AUTOINCREMENT counter from `earlier` to their greatest rowid.
void SetSequence(const Schema& schema, const SchemaObject& table, Sequences::Values earlier,
                 std::optional<std::int64_t> greatest_inserted, const Sequences::Values& now,
                 ChangeEncoder& out);
// The same for a name that is no table's.
void SetStraySequence(const std::string& literal, const Sequences::Values& now, ChangeEncoder& out);
// Null if the name is no table's.
const SchemaObject* TableOfSequence(const Schema& schema, const std::string& literal);

// Sets user_version and application_id where they differ. Without `before`, both.
void SetHeaderFields(const DatabasePages* before, const DatabasePages& after, ChangeEncoder& out);

void ReportUnreadableSchema(const Unreadable& error, ChangeEncoder& out);

}  // namespace redoubt
