// What the commit, heartbeat and membership records hold. The decoders throw Fault::kDamaged.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "shared/base/bytes.h"
#include "shared/base/clock.h"
#include "shared/log/record.h"
#include "shared/sqlite/page.h"

namespace redoubt {

enum class CommitKind : std::uint8_t {
  kCaptured = 0,  // One SQLite transaction.
  kMerged = 1,    // All that was written while the daemon was not capturing.
  kRebased = 2,   // A fresh start: it has no changes, and only a snapshot leads to its state.
};

struct Commit {
  Lsa lsa;  // Where its record ends.
  std::uint32_t epoch = 0;
  CommitKind kind = CommitKind::kCaptured;
  WallTime time;
  std::uint32_t page_size = 0;
  PageNumber page_count = 0;
  std::uint64_t checksum = 0;  // Of the whole database.
  // Where it ends in the primary's -wal.
  std::uint64_t wal_salts = 0;
  std::uint32_t wal_frame = 0;

  EpochLsa position() const { return {epoch, lsa}; }
  std::uint64_t database_bytes() const { return std::uint64_t{page_size} * page_count; }
};

void PutCommit(std::string& out, const Commit& commit);  // All but `lsa`.
Commit TakeCommit(ByteReader& reader, Lsa lsa);
Commit DecodeCommit(const Record& record);

enum class Beat : std::uint8_t {
  kAlive = 0,
  kOpen = 1,      // The first record of an epoch.
  kStepDown = 2,  // The last: its primary is fenced, and `successor` may open the next.
};

// A primary beats once in as long as it has been idle, within these bounds.
inline constexpr Duration kBeatInterval = 1s, kIdleBeatInterval = 1min;

struct Heartbeat {
  Beat beat = Beat::kAlive;
  WallTime time;
  std::uint32_t epoch = 0;
  std::uint64_t epoch_id = 0;
  std::string node, address, successor;
};

std::string EncodeHeartbeat(const Heartbeat& heartbeat);
Heartbeat DecodeHeartbeat(const Record& record);

// A primary or a standby.
struct Member {
  std::string name, address;
  std::uint64_t incarnation = 0;  // Renewed when the node loses log that it had flushed.
  bool in_sync = false;
  friend bool operator==(const Member&, const Member&) = default;
};

// The databases that change their primary together. Each one's log has the same copy, whose size does not
// grow with the group.
struct Grouping {
  static constexpr std::size_t kNamesKept = 16;

  std::uint64_t id = 0;          // 0 for a database that has always been on its own.
  std::uint64_t generation = 0;  // Grows with each epoch of the group, and with each change to what it holds.
  std::string name;
  std::uint64_t size = 0;
  std::uint64_t digest = 0;            // The exclusive or of its databases' ids.
  std::vector<std::string> databases;  // The first names, for messages.
  friend bool operator==(const Grouping&, const Grouping&) = default;
};

struct Membership {
  bool sync = false;
  std::vector<Member> members;
  bool elects = false;                  // An arbiter chooses the primary.
  std::optional<unsigned> min_in_sync;  // Nothing unless the operator has chosen.
  Grouping group;
  bool by_bucket = false;  // The arbiter is the archive's bucket, and not etcd.
  bool archived = false;   // The arbiter's record may count the archive as the second copy.

  const Member* Find(std::string_view name) const;
  // Adds the member, or replaces the one of its name.
  void Set(const Member& member);
  friend bool operator==(const Membership&, const Membership&) = default;
};

inline constexpr std::size_t kMembersMax = 256;

void PutMembership(std::string& out, const Membership& membership);
Membership TakeMembership(ByteReader& reader);

void PutPosition(std::string& out, EpochLsa position);
EpochLsa TakePosition(ByteReader& reader);

void PutTime(std::string& out, WallTime time);
WallTime TakeTime(ByteReader& reader);

}  // namespace redoubt
