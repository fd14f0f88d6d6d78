#pragma once

#include "applier/rows/change.h"
#include "shared/sqlite/connection.h"

namespace redoubt {

// One prepared statement; any text after it is ignored. Failures throw SqliteError.
class Statement {
 public:
  Statement(Connection& connection, std::string_view sql);

  // Fills the next parameter. Bytes must last until the statement has run.
  Statement& Bind(const Value& value, TextEncoding encoding = TextEncoding::kUtf8);
  Statement& Bind(std::int64_t number) { return Bind(Value::Integer(number)); }
  Statement& BindText(std::string_view text) { return Bind({Value::kText, 0, text}); }
  Statement& BindBlob(std::string_view bytes) { return Bind({Value::kBlob, 0, bytes}); }

  // False after the last row, when the statement is ready to be bound and run again.
  bool Next();
  // Runs it to its end.
  void Run();

  std::int64_t Integer(int column) const { return sqlite3_column_int64(statement_.get(), column); }
  std::string Text(int column) const { return std::string(Get(column).bytes); }
  // Text comes as UTF-8. Valid until the next row.
  Value Get(int column) const;

 private:
  Connection* connection_;
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_;
  int bound_ = 0;
};

// Must come before the database's first table.
void SetEncoding(Connection& connection, TextEncoding encoding);

}  // namespace redoubt
