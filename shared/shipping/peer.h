#pragma once

#include <optional>
#include <string>

#include "shared/base/outcome.h"
#include "shared/log/log_state.h"
#include "shared/rpc/rpc.h"

namespace redoubt {

// Keep-alives and their answers come each second. After this much silence a peer is out of contact.
inline constexpr Duration kSilenceMax = 3s;

// What a node says of itself.
struct Peer {
  std::string database, name, address;
  std::uint64_t incarnation = 0;
  LogState log;  // Flushed. While the log is closed, `end` is 0 and the rest is the last checkpoint's.
  bool is_primary = false;
  Lsa settled;  // As in Log.

  const Lineage& lineage() const { return *log.lineage; }
  bool has_log() const { return log.end.lsa != Lsa() && !lineage().epochs.empty(); }
};

v1::Greeting ToGreeting(const Peer& peer);
// Throws Fault::kDamaged or Fault::kUsage if it is malformed.
Peer FromGreeting(const v1::Greeting& greeting);
// Throws Fault::kUsage unless a peer's name and address are fit to be logged.
void CheckPeerText(const std::string& name, const std::string& address);

// Asks a node for the end of the primary's log. `hops` counts the nodes that have passed the question on.
Outcome<EpochLsa> AskForHead(Channel& channel, const std::string& database, std::uint64_t database_id,
                             std::uint32_t hops, Duration patience);

// How another node's history stands to ours.
enum class Kinship {
  kUnrelated,  // Another database.
  kOlder,      // Its latest epoch is before ours.
  kSame,
  kRival,  // Its latest epoch has the number of ours, but is another.
  kNewer,
};

Kinship Compare(const Lineage& ours, const Lineage& theirs);
// Where two histories part: Lsa::Max() if they do not, and nothing if they share no epoch.
std::optional<Lsa> Fork(const Lineage& ours, const Lineage& theirs);

}  // namespace redoubt
