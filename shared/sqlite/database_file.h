#pragma once

#include <mutex>

#include "shared/sqlite/connection.h"
#include "shared/sqlite/wal_index.h"

namespace redoubt {

// A live SQLite database with its -wal and -shm, opened beside the application's connections.
//
// A process that closes any descriptor of a database loses its POSIX locks on it. The locks that matter
// here belong to descriptors instead, so other code in the process may open and close the file.
class DatabaseFile {
 public:
  // Switches the database to WAL mode if need be. Throws Fault::kRefused if it is not an SQLite database,
  // is not writable, or has a daemon already.
  explicit DatabaseFile(const Path& path);

  const Path& path() const { return file_.path(); }
  std::uint32_t page_size() const { return page_size_; }
  bool switched_to_wal() const { return switched_to_wal_; }
  FileIdentity identity() const { return file_.Identity(); }
  PosixFile& file() { return file_; }
  PosixFile& wal() { return *wal_; }
  WalIndex& index() { return *index_; }

  // Has SQLite rebuild the index if a writer died halfway through its header. The write lock must be free.
  WalIndexHeader ReadHeader();
  PageNumber PageCount(const WalIndexHeader& header);

  // A page from a frame or, for frame 0, from the database file. Thread-safe.
  void ReadPage(PageNumber page, FrameNumber frame, std::span<char> out);
  // Up to `bytes` of pages from `first` on, of the database that `frames` and `page_count` describe.
  void ReadPages(PageNumber first, std::size_t bytes, const FrameMap& frames, PageNumber page_count,
                 std::string& out);
  bool IsFenced(const FrameMap& frames);

  // One PASSIVE checkpoint by SQLite itself; false if another process is in one. Thread-safe.
  bool Checkpoint();
  // Throws if any of the three files was deleted or replaced under its name.
  void CheckStillInPlace() const;

 private:
  void EnterWalMode();
  void ReadOnce();

  PosixFile file_;
  std::unique_ptr<PosixFile> wal_;
  std::unique_ptr<WalIndex> index_;
  std::mutex connection_mutex_;
  std::optional<Connection> connection_;
  std::uint32_t page_size_ = 0;
  bool switched_to_wal_ = false;
};

inline Path WalPath(const Path& database) { return database.native() + "-wal"; }
inline Path ShmPath(const Path& database) { return database.native() + "-shm"; }

// Gives a new database the owner and mode of the file that it will replace. If there is none, it gets what
// the umask leaves of `mode`, and root gives it to the owner of its folder.
void AdoptPermissions(const Path& file, const Path& replaced, unsigned mode);

}  // namespace redoubt
