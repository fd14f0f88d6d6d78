#pragma once

#include <sqlite3.h>

#include <memory>
#include <string>
#include <string_view>

#include "shared/base/error.h"
#include "shared/fs/file_system.h"

namespace redoubt {

// A failure inside SQLite, with its extended result code.
class SqliteError : public Error {
 public:
  SqliteError(int code, const std::string& cause);
  int code() const { return code_; }
  bool busy() const { return (code_ & 0xff) == SQLITE_BUSY; }

 private:
  int code_;
};

// An SQLite connection, for one thread at a time. Failures throw SqliteError.
class Connection {
 public:
  // `path` is absolute, so SQLite never reads it as a URI, or it is ":memory:".
  Connection(const Path& path, int flags);

  sqlite3* get() const { return db_.get(); }
  void Execute(const std::string& sql);
  // The first column of the first row, as text; empty if there is none.
  std::string QueryText(const std::string& sql);
  // Throws the connection's latest error unless `code` is a success.
  void Check(int code) const;

 private:
  Path path_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> db_;
};

}  // namespace redoubt
