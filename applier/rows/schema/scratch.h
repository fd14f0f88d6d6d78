// Databases in memory, where a definition can be tried.
#pragma once

#include "applier/rows/change.h"
#include "shared/sqlite/connection.h"

namespace redoubt {

Connection OpenScratchDatabase(TextEncoding encoding = TextEncoding::kUtf8);

// Runs a statement, and says whether SQLite took it.
bool TryStatement(Connection& scratch, std::string_view sql);
// The same without running it.
bool CanPrepare(Connection& scratch, std::string_view sql);

// Runs a statement of the source's for the sake of its text, with a stand-in for each collation and function
// that this SQLite lacks, and without digit separators. Throws SqliteError.
void RunWithStandIns(Connection& scratch, std::string_view sql);

// Whether the object's text there is `sql`, digit separators aside.
bool IsStoredAs(Connection& scratch, std::string_view name, std::string_view sql);
std::string StoredSql(Connection& scratch, std::string_view name);

}  // namespace redoubt
