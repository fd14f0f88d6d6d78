#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "shared/shipping/node_context.h"
#include "shared/shipping/peer.h"

namespace redoubt {

// What is known of the node at one address.
struct Sighting {
  std::string address;       // As we dial it.
  std::optional<Peer> peer;  // What it last said, whoever called whom.
  Instant heard = Instant::min();
  bool asking = false;
  Instant asked = Instant::min();
  std::optional<Error> error;  // Why our last call failed, if it did.

  bool HeardSince(Instant time) const { return peer && heard >= time; }
};

// Greets other nodes without waiting for them, and remembers their answers. Thread-safe.
class PeerDirectory {
 public:
  // `on_news` runs after each answer or failure.
  PeerDirectory(Connector connect, std::function<Peer()> self, Waker on_news);

  // Greets each address that has not been called in the last `interval`.
  void Ask(const std::vector<std::string>& addresses, Duration interval);
  // A node has called us.
  void Heard(const Peer& peer);
  bool Forget(const std::string& name);

  std::vector<Sighting> All() const;
  Sighting At(const std::string& address) const;

 private:
  struct Entry {
    Sighting sighting;
    CallTo<method::kGreet> call;
  };

  void Collect();

  const Connector connect_;
  const std::function<Peer()> self_;
  const Waker on_news_;
  mutable std::mutex mutex_;
  std::map<std::string, Entry> entries_;
  Task collector_;
};

// Every address that a history names, the likeliest primary first, without `own`.
std::vector<std::string> MemberAddresses(const Lineage& lineage, const std::string& own);

}  // namespace redoubt
