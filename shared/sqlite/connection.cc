#include "shared/sqlite/connection.h"

namespace redoubt {
namespace {

Fault FaultOfSqliteCode(int code) {
  switch (code & 0xff) {
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
      return Fault::kDamaged;
    case SQLITE_CANTOPEN:
    case SQLITE_PERM:
    case SQLITE_READONLY:
      return Fault::kRefused;
    default:
      return Fault::kFailed;
  }
}

std::string RemedyForSqliteCode(int code) {
  if ((code & 0xff) == SQLITE_FULL) return "the disk is full: free some space on it";
  if (FaultOfSqliteCode(code) == Fault::kRefused)
    return "run redoubt as a user who may write the file and its folder";
  return "";
}

}  // namespace

SqliteError::SqliteError(int code, const std::string& cause)
    : Error(FaultOfSqliteCode(code), cause, RemedyForSqliteCode(code)), code_(code) {}

Connection::Connection(const Path& path, int flags) : path_(path), db_(nullptr, sqlite3_close_v2) {
  REDOUBT_CHECK(path.is_absolute() || path == ":memory:");
  sqlite3* db = nullptr;
  const int code =
      sqlite3_open_v2(path.c_str(), &db, flags | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_EXRESCODE, nullptr);
  db_.reset(db);
  Check(code);
}

void Connection::Check(int code) const {
  if (code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE) return;
  throw SqliteError(code, fmt::format("SQLite reports \"{}\" for {}", sqlite3_errmsg(get()), path_.native()));
}

void Connection::Execute(const std::string& sql) {
  Check(sqlite3_exec(get(), sql.c_str(), nullptr, nullptr, nullptr));
}

std::string Connection::QueryText(const std::string& sql) {
  sqlite3_stmt* prepared = nullptr;
  Check(sqlite3_prepare_v2(get(), sql.c_str(), -1, &prepared, nullptr));
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement(prepared, sqlite3_finalize);
  int code = sqlite3_step(prepared);
  const unsigned char* const text = code == SQLITE_ROW ? sqlite3_column_text(prepared, 0) : nullptr;
  std::string result = text == nullptr ? "" : reinterpret_cast<const char*>(text);
  // A statement commits only when it ends, and that may fail.
  while (code == SQLITE_ROW) code = sqlite3_step(prepared);
  Check(code);
  return result;
}

}  // namespace redoubt
