#pragma once

#include <optional>

#include "applier/audit/audit_options.h"
#include "applier/audit/sql_writer.h"
#include "applier/rows/cursor.h"
#include "applier/rows/missing_rows.h"
#include "applier/rows/schema/portable_schema.h"
#include "shared/base/guarded.h"

namespace redoubt {

// The files DATABASE.sql.N. A hidden file beside them says how much of the last one counts, and which commit
// that ends with. Whatever lies past that is cut off and written again, so nothing is dropped or repeated.
class AuditLog final : public ChangeTarget {
 public:
  // Rollback opens it, and throws Fault::kRefused if another process has the files, or their state is
  // missing.
  AuditLog(FileSystem& fs, AuditOptions options, std::string database);

  void Begin(const CommitMark& commit) override;
  void Existing(const SchemaChange& object) override;
  void Schema(const SchemaChange& change) override;
  void Table(const TableLayout& table) override;
  void Row(const RowChange& change) override { writer_->Row(change); }
  void Commit() override;

  ChangeCursor& cursor() override { return cursor_; }
  void Flush() override;
  void Rollback(const Error* failure) override;

  // Whether it has yet to be told the Existing objects: it is new, or version 0.1.0 began it.
  bool NeedsExisting() const { return !described_; }
  // Thread-safe. Rows that the source could not read, until their table is loaded afresh or dropped.
  std::string Problem() const { return problem_.Get(); }

 private:
  Path FilePath(std::uint64_t number) const;
  Path StatePath() const;
  Path DefinitionsPath(std::uint64_t generation) const;
  std::vector<std::uint64_t> FileNumbers() const;
  void Lock();
  void Load();
  std::string ReadChecked(const Path& file) const;
  void LoadDefinitions();
  void StoreDefinitions();
  void PublishProblem();
  void AdaptExisting();
  void WriteAdapted(const SchemaChange& change);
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

  PortableSchema schema_{Destination::kReplay};
  MissingRows missing_;
  std::uint64_t generation_ = 0;  // Of the stored definitions; 0 if there are none.
  bool described_ = false, definitions_changed_ = false;
  std::vector<SchemaChange> existing_;  // Those that are yet to be adapted.
  TableLayout table_;                   // As the replay has it, if that is not as the source does.
  Guarded<std::string> problem_;
};

}  // namespace redoubt
