#include <sqlite3.h>

#include <functional>
#include <string_view>
#include <vector>

#include "connection.h"

namespace bench {
namespace {

constexpr int kBusyTimeoutMs = 30'000;

// Named after PostgreSQL's function, so that one query digests a table on either system.
void HashText(sqlite3_context* context, int /*count*/, sqlite3_value** arguments) {
  const auto* text = reinterpret_cast<const char*>(sqlite3_value_text(arguments[0]));
  const std::string_view view(text, sqlite3_value_bytes(arguments[0]));
  sqlite3_result_int(context, static_cast<std::int32_t>(std::hash<std::string_view>()(view)));
}

class SqliteConnection final : public Connection {
 public:
  SqliteConnection(const std::string& path, const std::string& mode) {
    const bool read_only = mode == "read-only";
    sqlite3* opened = nullptr;
    const int code = sqlite3_open_v2(path.c_str(), &opened,
                                     read_only ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE, nullptr);
    database_.reset(opened);
    Check(code);
    Check(sqlite3_busy_timeout(opened, kBusyTimeoutMs));
    Check(sqlite3_create_function(opened, "hashtext", 1, SQLITE_UTF8, nullptr, HashText, nullptr, nullptr));
    if (!read_only) Check(sqlite3_exec(opened, ("PRAGMA " + mode).c_str(), nullptr, nullptr, nullptr));
  }

  Statement Prepare(const std::string& sql) override {
    sqlite3_stmt* statement = nullptr;
    Check(sqlite3_prepare_v2(database_.get(), sql.c_str(), -1, &statement, nullptr));
    statements_.emplace_back(statement, sqlite3_finalize);
    return statements_.size() - 1;
  }

  std::int64_t Run(Statement statement, Parameters parameters) override {
    sqlite3_stmt* prepared = statements_[statement].get();
    int index = 0;
    for (const std::int64_t value : parameters) Check(sqlite3_bind_int64(prepared, ++index, value));
    const std::int64_t result = sqlite3_step(prepared) == SQLITE_ROW ? sqlite3_column_int64(prepared, 0) : 0;
    Check(sqlite3_reset(prepared));  // Repeats the step's error.
    return result;
  }

 private:
  void Check(int code) const {
    if (code != SQLITE_OK) throw std::runtime_error(sqlite3_errmsg(database_.get()));
  }

  std::unique_ptr<sqlite3, decltype(&sqlite3_close)> database_{nullptr, sqlite3_close};
  std::vector<std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)>> statements_;
};

class ReopeningReader final : public Connection {
 public:
  explicit ReopeningReader(std::string path) : path_(std::move(path)) {}

  Statement Prepare(const std::string& sql) override {
    texts_.push_back(sql);
    return texts_.size() - 1;
  }

  std::int64_t Run(Statement statement, Parameters parameters) override {
    SqliteConnection connection(path_, "read-only");
    return connection.Run(connection.Prepare(texts_[statement]), parameters);
  }

 private:
  std::string path_;
  std::vector<std::string> texts_;
};

}  // namespace

std::unique_ptr<Connection> ConnectSqlite(const std::string& target) {
  const std::size_t mark = target.rfind('?');
  const std::string path = target.substr(0, mark), mode = target.substr(mark + 1);
  if (mode == "reopen") return std::make_unique<ReopeningReader>(path);
  return std::make_unique<SqliteConnection>(path, mode);
}

}  // namespace bench
