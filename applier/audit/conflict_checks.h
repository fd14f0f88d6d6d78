// Makes saved commits safe to replay on a database that went on without them. Before each statement that
// would overwrite something, it writes one that fails unless that is still as the commit found it:
//
//   INSERT INTO temp."conflict in t: ..." SELECT 1 WHERE (SELECT "t"."n" IS 5 FROM "t" WHERE "id"=7) IS NOT
//   1;
//
// Plain SQL cannot raise an error of its own, so the temporary table has a constraint that no row meets,
// whose name is the message.
#pragma once

#include "applier/audit/sql_writer.h"
#include "applier/rows/schema/schema.h"

namespace redoubt {

class ConflictChecks final : public CommitSink {
 public:
  explicit ConflictChecks(SqlWriter& writer) : writer_(writer) {}

  void Begin(const CommitMark& commit) override;
  // Comes next where the pages are known, for what a commit's changes do not tell: the definitions and the
  // rows that it drops. Both views must last until its last change.
  void Preview(PageView& before, PageView& after);
  void Schema(const SchemaChange& change) override;
  void Table(const TableLayout& table) override;
  void Row(const RowChange& change) override;
  void Commit() override { writer_.Commit(); }

 private:
  class RowsOfTable;

  void CheckMigration(const DatabasePages& before, const DatabasePages& after);
  void CheckDefinition(const SchemaObject& object);
  void CheckAllRows(const DatabasePages& pages, const redoubt::Schema& schema, const SchemaObject& table);
  void CheckCounter(const SchemaChange& change);
  void CheckColumnCount();
  void CheckRow(const RowChange& change);
  void Require(std::string_view subject, std::string_view otherwise, const std::string& condition);
  void Require(std::string_view subject, std::string_view otherwise, const SqlWriter::Text& condition);

  SqlWriter& writer_;
  const TableLayout* table_ = nullptr;

  // Of the commit in hand, so that each can be cut out and replayed by itself.
  PageView *before_ = nullptr, *after_ = nullptr;
  std::set<std::string> messages_, columns_counted_;
  std::map<std::string, std::int64_t> greatest_inserted_;
};

}  // namespace redoubt
