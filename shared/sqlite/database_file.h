#pragma once

#include <atomic>
#include <mutex>

#include "shared/sqlite/connection.h"
#include "shared/sqlite/overwrite_watch.h"
#include "shared/sqlite/wal_index.h"
#include "shared/sqlite/wal_keeper.h"

namespace redoubt {

// The database or its -wal is not as SQLite left it. A primary that meets this stops trusting its file.
class DamagedFile : public Error {
 public:
  DamagedFile(Fault fault, const std::string& finding, const std::string& remedy = {})
      : Error(fault, finding, remedy), finding_(finding) {}

  const char* finding() const { return finding_.what(); }

 private:
  std::runtime_error finding_;  // Copying it cannot throw.
};

// A live SQLite database with its -wal and -shm, opened beside the application's connections.
//
// A process that closes any descriptor of a database loses its POSIX locks on it. The locks that matter
// here belong to descriptors instead, so other code in the process may open and close the file.
class DatabaseFile {
 public:
  enum class Use {
    kSole,   // No other redoubt process may have it so. Closing it calls Leave.
    kGuest,  // Beside a daemon.
  };

  // Switches the database to WAL mode if need be. Throws Fault::kDamaged if it is not an SQLite database, and
  // Fault::kRefused if it is not writable, has a daemon already, or would shut the application out.
  explicit DatabaseFile(const Path& path, Use use = Use::kSole);
  ~DatabaseFile();

  const Path& path() const { return file_.path(); }
  std::uint32_t page_size() const { return page_size_; }
  bool switched_to_wal() const { return switched_to_wal_; }
  FileIdentity identity() const { return identity_; }
  PosixFile& file() { return file_; }
  PosixFile& wal() { return *wal_; }
  WalIndex& index() { return *index_; }
  OverwriteWatch& writes() { return writes_; }

  // Has SQLite rebuild the index if a writer died halfway through its header. The write lock must be free.
  WalIndexHeader ReadHeader();
  PageNumber PageCount(const WalIndexHeader& header);

  // A page from a frame or, for frame 0, from the database file. Thread-safe.
  void ReadPage(PageNumber page, FrameNumber frame, std::span<char> out);
  // Up to `bytes` of pages from `first` on, of the database that `frames` and `page_count` describe.
  void ReadPages(PageNumber first, std::size_t bytes, const FrameMap& frames, PageNumber page_count,
                 std::string& out);
  bool IsFenced(const FrameMap& frames);
  // The first page's header with the fence showing; shorter if the file is.
  std::string StoredHeader(const FrameMap& frames);

  // One PASSIVE checkpoint by SQLite itself; false if another process is in one. Thread-safe.
  bool Checkpoint();

  // Says so if any of the three files was deleted or replaced under its name. Thread-safe.
  std::string MissingFile() const;
  // Throws that.
  void CheckStillInPlace() const;
  // Throws if another file has the name of the database or its -wal: what is written then is not this one's.
  void CheckNotReplaced() const;
  // Whether the -wal and the -shm still have their names.
  bool HasItsOwnWal() const;
  // Whether no other connection has the database open.
  bool IsUnattended() const;

  // For a database that applications write: see wal_keeper.h.
  void EntrustToKeeper();

  // The file was overwritten with another database, to which the frames in the -wal do not belong.
  void NoteOrphanedWal() { wal_is_orphaned_ = true; }
  bool wal_is_orphaned() const { return wal_is_orphaned_; }

  // This process's own writers of the -wal share the index's locks, and so keep each other out by this.
  // Null if one is at work.
  using WalClaim = std::unique_ptr<std::atomic<bool>, void (*)(std::atomic<bool>*)>;
  WalClaim TryClaimWal();

  // Does what SQLite's last connection would, if this is the last: the file is then whole without its -wal.
  // False if the -wal was deleted with commits in it that the file has not got. No read slot may be held.
  bool Leave();

 private:
  void SwitchToWal();
  void EnterWalMode(bool is_in_wal_mode);
  void HoldOpen();
  void ReadOnce();
  bool SaveDeletedWal();

  PosixFile file_;
  const FileIdentity identity_;
  OverwriteWatch writes_;
  std::unique_ptr<PosixFile> wal_;
  std::unique_ptr<WalIndex> index_;
  FileIdentity wal_identity_, index_identity_;
  std::optional<KeptWal> kept_;
  std::atomic<bool> wal_is_claimed_ = false, wal_is_orphaned_ = false;
  std::mutex connection_mutex_;
  std::optional<Connection> connection_;
  std::uint32_t page_size_ = 0;
  bool switched_to_wal_ = false, must_leave_ = false;
  std::optional<WalIndexHeader> as_found_;  // If no one had the database open.
};

inline Path WalPath(const Path& database) { return database.native() + "-wal"; }
inline Path ShmPath(const Path& database) { return database.native() + "-shm"; }

// The bytes of a database on which each open connection holds a shared lock.
inline constexpr std::uint64_t kSharedLockStart = 0x40000002, kSharedLockBytes = 510;

// Throws Fault::kRefused if the database with this header cannot be replicated.
void CheckReplicable(const Path& database, std::string_view header);
void CheckReplicable(const Path& database);

// One page that differs from the log is damage. More are taken for a copy of another state.
inline bool LooksLikeAnotherFile(const std::vector<PageNumber>& differing) { return differing.size() > 1; }

}  // namespace redoubt
