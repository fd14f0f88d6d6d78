#pragma once

#include "shared/base/guarded.h"
#include "shared/shipping/followers.h"
#include "shared/shipping/peer_directory.h"

namespace redoubt {

// The nodes that one database takes log from and gives it to, whatever its role. Thread-safe.
class Neighbours {
 public:
  struct Hooks {
    Waker follower_came_or_went, peer_answered;
    ErrorHandler found_damage;
  };

  // `follow` is the address that the node was started with, if any.
  Neighbours(const NodeContext& node, std::string database, std::string follow, Store& store, Hooks hooks);

  const NodeContext& node() const { return node_; }
  const std::string& follow() const { return follow_; }
  Followers& followers() { return followers_; }
  PeerDirectory& peers() { return peers_; }

  // What this node says of itself.
  Peer Self() const;
  // Wherever a member, or a later primary, may be.
  std::vector<std::string> KnownAddresses() const;
  // One more such address, or none.
  void SetLead(std::string address) { lead_.Exchange(std::move(address)); }

  // What followers are told of how current this node's log is.
  void NoteFresh(Instant until, Duration clock_offset);
  // While the result lives, `arrears` tells what this node's log lacks.
  class ArrearsSource;
  [[nodiscard]] std::unique_ptr<ArrearsSource> TellArrearsBy(std::function<Arrears()> arrears);
  Freshness freshness() const;

 private:
  const NodeContext& node_;
  const std::string database_, follow_;
  Store& store_;
  Guarded<std::string> lead_;
  std::atomic<Instant> fresh_until_ = Now();
  std::atomic<Duration> clock_offset_{};
  mutable Guarded<std::function<Arrears()>> arrears_;
  // While no role tells the arrears, whatever was committed after this may be missing.
  std::atomic<Instant> complete_to_;
  Followers followers_;
  PeerDirectory peers_;
};

class Neighbours::ArrearsSource {
 public:
  explicit ArrearsSource(Neighbours& neighbours) : neighbours_(neighbours) {}
  ArrearsSource(const ArrearsSource&) = delete;
  ArrearsSource& operator=(const ArrearsSource&) = delete;
  ~ArrearsSource();

 private:
  Neighbours& neighbours_;
};

}  // namespace redoubt
