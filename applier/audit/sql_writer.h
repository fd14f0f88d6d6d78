// Changes as SQL text, which the sqlite3 shell replays.
//
//   -- commit 2/1043:512
//   BEGIN;
//   -- TIME | ID | bytes of the SELECT | bytes of the statement
//   -- SELECT * FROM "t" WHERE "id"=7;
//   UPDATE "t" SET "name"='x' WHERE "id"=7;
//   COMMIT;
#pragma once

#include <set>

#include "applier/rows/text.h"

namespace redoubt {

class SqlWriter final : public CommitSink {
 public:
  // A rowid that is not a table's key makes a replay exact, but would collide in a database that went on.
  enum class Rowids { kAll, kOnlyKeys };

  // Gives the same text each time that it is called.
  using Text = std::function<void(const TextOut&)>;

  // SQL as the shell must be given it.
  static std::string ForShell(std::string_view sql);

  // `write` gets the text in pieces, which are short however long a value is.
  SqlWriter(TextOut write, std::uint64_t last_id, Rowids rowids)
      : write_(std::move(write)), last_id_(last_id), rowids_(rowids) {}

  void Begin(const CommitMark& commit) override;
  void Schema(const SchemaChange& change) override;
  void Table(const TableLayout& table) override;
  void Row(const RowChange& change) override;
  void Commit() override;

  // Statements that are no change of the source's. The first ones write sqlite_schema.
  void Script(std::span<const std::string> schema_writes, std::span<const std::string> statements);
  // A statement within the commit that changes nothing, and so has no heading.
  void Aside(const Text& statement);
  // " FROM table WHERE ...", which finds the row of a change.
  void WriteRowSource(const TextOut& out, const RowChange& change) const;
  // A comment within the commit.
  void Remark(std::string_view text);
  // The text that follows may be read by a shell that has not seen the text so far.
  void StartFile() { settings_.clear(); }
  std::uint64_t last_id() const { return last_id_; }

 private:
  // A table's quoted names, with their line ends as a statement or a comment needs them.
  struct Names {
    std::string table;
    std::vector<std::string> columns;
  };

  void Open();
  void Need(std::string_view setting);
  void IgnoreChecks();
  void WriteStatement(const Text& select, const Text& statement);
  void WriteStatement(std::string_view sql);
  void WriteSchemaWrites(std::span<const std::string> statements);
  void WriteCondition(const TextOut& out, const Names& names, const RowChange& change) const;
  void WriteInsert(const TextOut& out, const RowChange& change) const;
  void WriteUpdate(const TextOut& out, const RowChange& change) const;
  std::string_view OnConflict() const;
  bool Assigns(const RowChange& change, std::size_t column) const;

  TextOut write_;
  std::uint64_t last_id_;
  Rowids rowids_;
  std::set<std::string_view> settings_;  // Those that this file has made.

  CommitMark commit_;
  std::string time_;  // Empty until the commit has something to say.
  const TableLayout* table_ = nullptr;
  Names in_statement_, in_comment_;
  std::string select_, statement_;  // Kept for their room.
};

}  // namespace redoubt
