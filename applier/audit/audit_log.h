#pragma once

#include <optional>
#include "applier/audit/audit_options.h"
#include "applier/audit/sql_writer.h"
#include "applier/rows/cursor.h"

namespace redoubt {

// The files DATABASE.sql.N. A hidden file beside them says how much of the last one counts, and which commit
// that ends with. Whatever lies past that is cut off and written again, so nothing is dropped or repeated.
class AuditLog final : public ChangeTarget {
 public:
  // Rollback opens it, and throws Fault::kRefused if another process has the files, or their state is
  // missing.
  AuditLog(FileSystem& fs, AuditOptions options, std::string database);

  void Begin(const CommitMark& commit) override;
  void Schema(const SchemaChange& change) override;
  void Table(const TableLayout& table) override { writer_->Table(table); }
  void Row(const RowChange& change) override { writer_->Row(change); }
  void Commit() override;

  ChangeCursor& cursor() override { return cursor_; }
  void Flush() override;
  void Rollback(const Error* failure) override;

 private:
  Path FilePath(std::uint64_t number) const;
  Path StatePath() const;
  std::vector<std::uint64_t> FileNumbers() const;
  void Lock();
  void Load();
  void WriteText();

  FileSystem& fs_;
  const AuditOptions options_;
  const std::string database_;
  std::unique_ptr<File> lock_;

  ChangeCursor cursor_;
  std::string stored_state_;
  std::uint64_t number_ = 0, size_ = 0;
  std::unique_ptr<File> file_;  // Null until there is text for it.
  bool loaded_ = false, unsynced_ = false;
  std::string text_;
  std::optional<SqlWriter> writer_;
  CommitMark commit_;
};

}  // namespace redoubt
