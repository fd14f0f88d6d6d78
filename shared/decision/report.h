// What one node tells another about a group, as a poll or as the answer to one.
#pragma once

#include <memory>

#include "shared/decision/members.h"

namespace redoubt {

// One node's copy of one database.
struct Copy {
  std::string name;
  std::uint64_t database_id = 0;  // 0 until it has had a log.
  std::uint64_t incarnation = 0;
  std::uint32_t epoch = 0;
  std::uint64_t epoch_id = 0;
  LogPoint end;  // Flushed. While the log is closed it is 0, and the rest is the last checkpoint's.
  bool primary = false;
  std::string leader;     // Who opened the epoch.
  std::string successor;  // Set if the epoch has ended in a step-down.
  bool fed = false;       // It streams from the primary of its epoch.
  // The receiver sets this: the copy is in the receiver's epoch, and has log that the receiver lacks.
  bool strays = false;

  bool has_log() const { return end.lsa != Lsa(); }
};

// What a standby that is being promoted asks of its primary.
enum class Handover { kNone, kCheck, kNow };

struct PeerReport {
  std::string name, address;
  std::uint64_t run = 0;  // New for each process.
  std::uint64_t group_id = 0;
  std::vector<Copy> copies;  // In the order of their ids.
  Members members;           // Those that its logs name.

  std::uint64_t version = 0;  // The highest version of the record that it has heard of.
  unsigned priority = 0;
  bool serving = false;    // A primary that can acknowledge.
  bool candidate = false;  // A standby that could stand.
  bool standing = false;   // It is claiming an epoch.
  // In a primary's poll: for how long the standby should not stand. In the answer: the same, if it agrees.
  Duration promise{};
  // For how much longer it is sure that no later version can have been lost.
  Duration certainty{};

  Handover asks = Handover::kNone;
  // In an answer, what the poll asked if that is granted, and else perhaps an objection.
  Handover grants = Handover::kNone;
  std::string objection;

  const Copy* Find(std::uint64_t database_id) const;
  // Whether it is the primary of all its copies.
  bool leads() const;
  std::uint32_t epoch() const;
};

using SharedReport = std::shared_ptr<const PeerReport>;

}  // namespace redoubt
