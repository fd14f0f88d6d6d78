#include "applier/rows/schema/scratch.h"

#include <utility>

#include "applier/rows/schema/sql_tokens.h"
#include "applier/rows/statement.h"
#include "applier/rows/text.h"

namespace redoubt {
namespace {

// False if the complaint is about something else than a function or a collation.
bool AddStandIn(Connection& scratch, std::string_view complaint) {
  const auto take = [&](std::string_view prefix, std::string_view suffix = "") {
    if (!complaint.starts_with(prefix) || !complaint.ends_with(suffix)) return false;
    complaint = complaint.substr(prefix.size(), complaint.size() - prefix.size() - suffix.size());
    return true;
  };
  if (take("no such function: ") || take("wrong number of arguments to function ", "()")) {
    sqlite3_create_function(
        scratch.get(), std::string(complaint).c_str(), -1, SQLITE_UTF8 | SQLITE_DETERMINISTIC, nullptr,
        [](sqlite3_context* call, int, sqlite3_value**) { sqlite3_result_int(call, 1); }, nullptr, nullptr);
    return true;
  }
  if (!take("no such collation sequence: ")) return false;
  sqlite3_create_collation(scratch.get(), std::string(complaint).c_str(), SQLITE_UTF8, nullptr,
                           [](void*, int, const void*, int, const void*) { return 0; });
  return true;
}

}  // namespace

Connection OpenScratchDatabase(TextEncoding encoding) {
  Connection scratch(":memory:", SQLITE_OPEN_READWRITE);
  SetEncoding(scratch, encoding);
  scratch.Execute("PRAGMA ignore_check_constraints = ON; PRAGMA foreign_keys = OFF");
  return scratch;
}

bool TryStatement(Connection& scratch, std::string_view sql) {
  try {
    Statement(scratch, sql).Run();
    return true;
  } catch (const SqliteError&) {
    return false;
  }
}

bool CanPrepare(Connection& scratch, std::string_view sql) {
  try {
    const Statement prepared(scratch, sql);
    return true;
  } catch (const SqliteError&) {
    return false;
  }
}

void RunWithStandIns(Connection& scratch, std::string_view sql) {
  const std::string plain = WithoutDigitSeparators(sql);
  for (std::string last; true;) {
    try {
      return Statement(scratch, plain).Run();
    } catch (const SqliteError&) {
      const std::string complaint = sqlite3_errmsg(scratch.get());
      if (std::exchange(last, complaint) == complaint || !AddStandIn(scratch, complaint)) throw;
    }
  }
}

bool IsStoredAs(Connection& scratch, std::string_view name, std::string_view sql) {
  return StoredSql(scratch, name) == WithoutDigitSeparators(sql);
}

std::string StoredSql(Connection& scratch, std::string_view name) {
  return scratch.QueryText("SELECT sql FROM sqlite_schema WHERE type != 'trigger' AND name = " +
                           QuoteText(name));
}

}  // namespace redoubt
