// When a savepoint is rolled back in a transaction that has spilled, SQLite before 3.50.2 may commit frames
// with neither salts nor checksum. Its readers take them, but its recovery stops at the first, which loses
// commits or, after a checkpoint, corrupts the database. An application alone is spared, since its last
// connection deletes the -wal. Beside a daemon the -wal stays, so frames are mended before they are logged.
//
// Later commits continue the checksum in the index, so they too need mending until the index is mended, or
// the WAL restarts. The index records that state for the next daemon.
#pragma once

#include "shared/sqlite/wal_publisher.h"

namespace redoubt {

class WalRepair {
 public:
  WalRepair(PosixFile& wal, WalIndex& index) : wal_(&wal), index_(&index) {}
  explicit WalRepair(DatabaseFile& database) : WalRepair(database.wal(), database.index()) {}

  // If SQLite's recovery would stop at one of the frames `from` to `to`, writes the salts and checksums from
  // there to the header's last. Throws, and changes no frame, if one is damaged. The frames before `from`
  // must be sound, and the WAL must not restart meanwhile.
  void MendFrames(const WalIndexHeader& header, FrameNumber from, FrameNumber to);

 private:
  // Where the last repair ended. SQLite continues either checksum there, as they were before it.
  struct Splice {
    std::uint64_t salts;
    FrameNumber frame;
    WalChecksum in_index, in_file;
  };

  bool FollowsSplice(FrameNumber frame, std::string_view bytes, const WalIndexHeader& header) const;
  FrameNumber FirstDamaged(const WalIndexHeader& header, FrameNumber misfit) const;

  PosixFile* wal_;
  WalIndex* index_;
  std::optional<Splice> splice_;
};

// Ends the mending. All frames must be mended, and no other process may be writing.
void MendIndex(DatabaseFile& database, WalIndexHeader header);

// Mends frames and index beside running applications, waiting up to `patience` for a moment between their
// transactions. The caller holds no read slot.
void MendWholeWal(DatabaseFile& database, Duration patience);

// If no one has the database open, the index that its last user left is the only record of commits behind a
// frame without a checksum, and opening the database resets it. So this comes first.
void MendAbandonedWal(const Path& database);

// Whether SQLite's recovery would find every frame that the index has.
bool RecoveryKeepsAllFrames(PosixFile& wal, const WalIndex& index);
bool RecoveryKeepsAllFrames(const Path& database);

// Whether the file begins the WAL that the index describes.
bool HasWalHeaderOf(PosixFile& wal, const WalIndexHeader& header);

// Fences a file that an application wrote while nothing captured it, so that recovery keeps the fence.
void MendAndFence(DatabaseFile& database, WalPublisher& publisher);

// What the file has at the end of a frame, or for frame 0 in its header.
WalChecksum StoredChecksum(PosixFile& wal, const WalIndexHeader& header, FrameNumber frame);

// Whether a frame has the WAL's salts, and continues `checksum`.
bool FrameFollows(std::string_view frame, WalChecksum checksum, const WalIndexHeader& header);

DamagedFile DamagedFrame(const PosixFile& wal, FrameNumber frame);

}  // namespace redoubt
