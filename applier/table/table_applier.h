#pragma once

#include <atomic>

#include "applier/rows/cursor.h"
#include "applier/rows/missing_rows.h"
#include "applier/rows/schema/portable_schema.h"
#include "applier/table/row_writer.h"
#include "shared/base/guarded.h"
#include "shared/fs/posix_file.h"

namespace redoubt {

// What _redoubt_apply_info shows, besides the cursor.
struct ApplyCounts {
  EpochLsa position;
  std::string commit_time, apply_time;
  std::int64_t inserts = 0, updates = 0, deletes = 0, schema_changes = 0, commits = 0, failures = 0;
};

struct ApplyInfo : ApplyCounts {
  std::set<std::string> tables;
  std::vector<std::string> left_out;  // A sentence for each thing of the source's that is not made here.
};

// A table replica's database. Its position is committed with the rows.
class TableApplier final : public ChangeTarget {
 public:
  static constexpr std::string_view kInfoTable = "_redoubt_apply_info";

  // Throws Fault::kRefused if the file holds something else. It is made at the first commit.
  // `database` is the name under which it is served.
  explicit TableApplier(Path path, std::string database = {});

  void Begin(const CommitMark& commit) override;
  void Schema(const SchemaChange& change) override;
  void Table(const TableLayout& table) override;
  void Row(const RowChange& change) override;
  void Commit() override;

  ChangeCursor& cursor() override { return cursor_; }
  void Flush() override;
  void Rollback(const Error* failure) override;
  void Rest() override;
  void SetFileMode(unsigned mode) override { file_mode_ = mode; }

  // These are thread-safe.
  ApplyInfo info() const { return stored_.Get(); }
  // Folded subjects that an earlier version made inexactly. Each stays listed until it is dropped or copied.
  std::set<std::string> TablesToReload() const { return stored_outdated_.Get(); }
  // A lock that it has long waited for, or rows that the source could not read.
  std::string Problem() const;
  // Says so if the database, its -wal or its -shm is no longer the one that is written.
  std::string MissingFile() const;
  // Makes it give up waiting for locks.
  void Interrupt() { interrupted_ = true; }

 private:
  void Open();
  void Load();
  void LoadDefinitions();
  void StoreDefinitions();
  void Publish();
  void NoteFiles();
  void BeginTransaction(TextEncoding encoding);
  void FollowOutdated(const SchemaChange& change);
  void RunOrRefuse(const std::vector<SchemaChange>& changes);
  void RunSchemaChange(const SchemaChange& change);
  bool Owns(const SchemaChange& change);
  std::uint64_t DefinitionOf(const std::string& name);
  void DisplaceOwnIndexes(const std::string& table);
  void RestoreOwnIndexes();
  int WaitForLock(int tries);

  const Path path_;
  const std::string database_;
  unsigned file_mode_ = 0600;
  std::optional<PosixFile> lock_;  // Closing it would drop the connection's locks, so it goes last.
  std::optional<Connection> connection_;
  std::map<std::string, RowWriter> writers_;
  RowWriter* writer_ = nullptr;

  ChangeCursor cursor_;
  ApplyCounts info_;
  PortableSchema schema_{Destination::kReplica};
  MissingRows missing_;
  std::set<std::string> outdated_;
  bool has_definitions_column_ = true, definitions_changed_ = false;
  CommitMark commit_;
  bool resting_ = false, changed_ = false;
  // The user's own, on tables that were dropped to be made again.
  std::vector<std::pair<std::string, std::string>> displaced_indexes_;
  std::string last_failure_;

  Guarded<ApplyInfo> stored_;
  mutable Guarded<std::map<Path, FileIdentity>> files_;
  Guarded<MissingRows> stored_missing_;
  Guarded<std::set<std::string>> stored_outdated_;
  std::atomic<Instant> locked_since_ = Instant::max();
  std::atomic<bool> interrupted_ = false;
};

}  // namespace redoubt
