#pragma once

#include <optional>

#include "shared/fs/posix_file.h"
#include "shared/sqlite/wal_format.h"

namespace redoubt {

// SQLite's locks in the -shm file. A reader on slot 0 ignores the WAL, so nothing may be backfilled; a
// reader on another slot keeps backfill behind that slot's mark, and keeps the WAL from restarting.
enum class WalLock : int { kWrite = 0, kCheckpoint = 1, kSlot0 = 3 };
inline constexpr int kFirstMarkSlot = 1, kLastMarkSlot = 4;
inline constexpr FrameNumber kUnusedMark = 0xffffffff;
inline constexpr int kIndexInUseByte = 128;  // Whoever finds no lock on it resets the file.
inline WalLock ReadSlot(int slot) { return static_cast<WalLock>(static_cast<int>(WalLock::kSlot0) + slot); }

// A database's -shm file, mapped. Its locks belong to this object, not to the process (they are open file
// description locks): they bind our own SQLite connection too, and change mode without a gap. Thread-safe.
class WalIndex {
 public:
  // Shared, a connection must have the database open already. Exclusive, it throws if one has.
  explicit WalIndex(const Path& path, LockMode mode = LockMode::kShared);
  ~WalIndex();

  bool TryLock(WalLock lock, LockMode mode);
  void Unlock(WalLock lock) noexcept;
  // The process that holds the lock, if another than this object does. 0 or -1 if it cannot be named.
  std::optional<int> Holder(WalLock lock) const;

  // Nothing while it is being written, or if its writer died.
  std::optional<WalIndexHeader> ReadHeader() const;
  FrameNumber backfilled() const;
  FrameNumber mark(int slot) const;
  // Adds frames 1 to `last` to the map.
  void MapFrames(FrameNumber last, FrameMap& map) const;

  // Whether the primary is mending the WAL with these salts. It is kept in the bytes that SQLite locks but
  // never reads or writes, so that it lasts exactly as long as the index. 0 ends it.
  bool IsMending(std::uint64_t salts) const;
  void SetMending(std::uint64_t salts);
  // For the guard, which has the rest of those bytes.
  std::uint32_t& Word(std::size_t offset) const;

  // Needs the slot's exclusive lock.
  void SetMark(int slot, FrameNumber frame);
  // These need the write lock.
  void WriteHeader(WalIndexHeader& header);
  void AddFrame(FrameNumber frame, PageNumber page);
  void ForgetFramesAfter(FrameNumber last);
  void ResetBackfill();

  const PosixFile& file() const { return file_; }

 private:
  bool SetLock(LockMode mode, int byte);

  PosixFile file_;
  char* memory_;
};

}  // namespace redoubt
