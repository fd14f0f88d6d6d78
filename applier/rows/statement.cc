#include "applier/rows/statement.h"

namespace redoubt {

Statement::Statement(Connection& connection, std::string_view sql)
    : connection_(&connection), statement_(nullptr, sqlite3_finalize) {
  sqlite3_stmt* prepared = nullptr;
  connection.Check(
      sqlite3_prepare_v2(connection.get(), sql.data(), static_cast<int>(sql.size()), &prepared, nullptr));
  statement_.reset(prepared);
}

Statement& Statement::Bind(const Value& value, TextEncoding encoding) {
  sqlite3_stmt* const statement = statement_.get();
  const int index = ++bound_;
  // A null pointer would bind NULL.
  const char* const bytes = value.bytes.empty() ? "" : value.bytes.data();
  int code = SQLITE_OK;
  if (value.type == Value::kNull) {
    code = sqlite3_bind_null(statement, index);
  } else if (value.type == Value::kInteger) {
    code = sqlite3_bind_int64(statement, index, value.integer);
  } else if (value.type == Value::kReal) {
    code = sqlite3_bind_double(statement, index, value.real());
  } else if (value.type == Value::kBlob) {
    code = sqlite3_bind_blob64(statement, index, bytes, value.bytes.size(), SQLITE_STATIC);
  } else if (encoding == TextEncoding::kUtf8) {
    code = sqlite3_bind_text64(statement, index, bytes, value.bytes.size(), SQLITE_STATIC, SQLITE_UTF8);
  } else if (!value.bytes.starts_with("\xff\xfe") && !value.bytes.starts_with("\xfe\xff")) {
    code = sqlite3_bind_text64(statement, index, bytes, value.bytes.size(), SQLITE_STATIC,
                               encoding == TextEncoding::kUtf16Le ? SQLITE_UTF16LE : SQLITE_UTF16BE);
  } else {
    // SQLite strips a byte-order mark, so give it one that is not the value's own.
    const std::string marked =
        std::string(encoding == TextEncoding::kUtf16Le ? "\xff\xfe" : "\xfe\xff").append(value.bytes);
    code =
        sqlite3_bind_text64(statement, index, marked.data(), marked.size(), SQLITE_TRANSIENT, SQLITE_UTF16);
  }
  connection_->Check(code);
  return *this;
}

bool Statement::Next() {
  if (sqlite3_step(statement_.get()) == SQLITE_ROW) return true;
  bound_ = 0;
  connection_->Check(sqlite3_reset(statement_.get()));
  return false;
}

void Statement::Run() {
  while (Next()) {
  }
}

Value Statement::Get(int column) const {
  sqlite3_stmt* const statement = statement_.get();
  const int type = sqlite3_column_type(statement, column);
  if (type == SQLITE_NULL) return {};
  if (type == SQLITE_INTEGER) return Value::Integer(Integer(column));
  if (type == SQLITE_FLOAT) return Value::Real(sqlite3_column_double(statement, column));
  const void* const bytes =
      type == SQLITE_TEXT ? sqlite3_column_text(statement, column) : sqlite3_column_blob(statement, column);
  const auto size = static_cast<std::size_t>(sqlite3_column_bytes(statement, column));
  return {type == SQLITE_TEXT ? Value::kText : Value::kBlob, 0, {static_cast<const char*>(bytes), size}};
}

void SetEncoding(Connection& connection, TextEncoding encoding) {
  if (encoding == TextEncoding::kUtf16Le) connection.Execute("PRAGMA encoding = 'UTF-16le'");
  if (encoding == TextEncoding::kUtf16Be) connection.Execute("PRAGMA encoding = 'UTF-16be'");
}

}  // namespace redoubt
