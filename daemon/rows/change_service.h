#pragma once

#include "applier/changes/change_feed.h"
#include "applier/rows/commit_stream.h"
#include "primary/shipping/followers.h"
#include "shared/peers/peer.h"
#include "shared/snapshot/scan.h"

namespace redoubt {

// Whose a hold on the log is. Standbys' go by their plain names.
struct HoldOwner {
  const char* role = nullptr;  // Null for this node's own audit log.
  std::string name;
};
HoldOwner OwnerOfHold(const std::string& hold);
inline constexpr char kOwnAuditHold[] = "audit\n";

// Serves the change stream to consumers and table replicas, each at its own pace. Thread-safe.
class ChangeService {
 public:
  using DatabaseSource = std::function<std::shared_ptr<LiveDatabase>()>;

  struct Hooks {
    std::function<Freshness()> freshness;
    std::function<Peer()> self;
    Rebuilder rebuild;
    DatabaseSource database;  // May give null, or throw.
    ErrorHandler found_damage;
  };

  ChangeService(Store& store, Hooks hooks) : store_(store), hooks_(std::move(hooks)) {}

  // Either method, given its first message.
  void Serve(const std::string& method, const std::string& request, const std::shared_ptr<Call>& call);

  // The named readers that are connected, each under the name of its hold.
  std::vector<Follower> List() const;

  // Ends the streams and the holds of that name. False if there were none.
  bool Forget(const std::string& name);

  // Gives table replicas a moment to take the end of the log.
  void Drain() const;

 private:
  class Stream;
  class ConsumerStream;
  class ReplicaStream;

  // Those with that hold, and the nameless that have ended.
  void RemoveStreams(const std::string& hold, const std::string& why);

  Store& store_;
  const Hooks hooks_;
  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<Stream>> streams_;
};

}  // namespace redoubt
