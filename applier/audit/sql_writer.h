// Changes as SQL text, which the sqlite3 shell replays.
//
//   -- commit 2/1043:512
//   BEGIN;
//   -- TIME | ID | bytes of the SELECT | bytes of the statement
//   -- SELECT * FROM "t" WHERE "id"=7;
//   UPDATE "t" SET "name"='x' WHERE "id"=7;
//   COMMIT;
#pragma once

#include <functional>

#include "applier/rows/change.h"

namespace redoubt {

class SqlWriter final : public CommitSink {
 public:
  // A rowid that is not a table's key makes a replay exact, but would collide in a database that went on.
  enum class Rowids { kAll, kOnlyKeys };

  // `write` gets the text a statement at a time.
  SqlWriter(std::function<void(std::string_view)> write, std::uint64_t last_id, Rowids rowids)
      : write_(std::move(write)), last_id_(last_id), rowids_(rowids) {}

  void Begin(const CommitMark& commit) override;
  void Schema(const SchemaChange& change) override;
  void Table(const TableLayout& table) override;
  void Row(const RowChange& change) override;
  void Commit() override;

  std::uint64_t last_id() const { return last_id_; }

 private:
  void Open();
  void WriteStatement(std::string_view select, std::string_view sql);
  std::string Condition(std::int64_t rowid, std::span<const Value> row) const;
  std::string Insert(const RowChange& change) const;
  std::string Assignments(const RowChange& change) const;

  std::function<void(std::string_view)> write_;
  std::uint64_t last_id_;
  Rowids rowids_;

  CommitMark commit_;
  std::string time_;  // Empty until the commit has something to say.
  const TableLayout* table_ = nullptr;
  std::string table_name_;
  std::vector<std::string> column_names_;
};

}  // namespace redoubt
