#pragma once

#include "guarded_database.h"

namespace redoubt::guard {

// Tells a database of each commit frame that is about to be written to its -wal, and lets it refuse.
class GuardedWal : public HookedFile {
 public:
  // SQLite closes the -wal before the database.
  GuardedWal(sqlite3_file* file, GuardedDatabase& database);
  ~GuardedWal() override { database_.WalClosed(); }

 private:
  int Write(std::string_view bytes, std::int64_t offset);
  void LearnPageSize(std::string_view bytes, std::int64_t offset);

  GuardedDatabase& database_;
  std::uint32_t page_size_ = 0;
};

// SQLite ignores errors at COMMIT_PHASETWO of a commit that uses a super-journal (one that also writes two
// or more attached databases in rollback mode). While one is open, its thread's commit frames are refused.
class SuperJournal : public HookedFile {
 public:
  explicit SuperJournal(sqlite3_file* file);
  ~SuperJournal() override;
};

}  // namespace redoubt::guard
