#pragma once

#include "applier/serving/change_stream.h"

namespace redoubt {

// Whose a hold on the log is. Standbys' go by their plain names.
struct HoldOwner {
  const char* role = nullptr;  // Null for this node's own audit log and archive.
  std::string name;
};
HoldOwner OwnerOfHold(const std::string& hold);
inline constexpr const char* kOwnAuditHold = kAuditHold;

// Serves the change stream to consumers and table replicas, each at its own pace. Thread-safe.
class ChangeService {
 public:
  struct Hooks {
    std::function<Freshness()> freshness;
    std::function<Peer()> self;
    ErrorHandler found_damage;
    std::function<void(const std::string&)> note;
  };

  ChangeService(Store& store, std::uint64_t cache_bytes, Hooks hooks);

  RowCache& cache() { return cache_; }

  // Either method, given its first message.
  void Serve(const v1::ChangesRequest& request, const std::shared_ptr<Call>& call);
  void Serve(const v1::ReplicateRequest& request, const std::shared_ptr<Call>& call);

  // The named readers that are connected, each under the name of its hold.
  std::vector<Follower> List() const;

  // Ends the streams and the holds of that name. False if there were none.
  bool Forget(const std::string& name);

  // Gives table replicas a moment to take the end of the log.
  void Drain() const;

 private:
  void Add(std::shared_ptr<ChangeStream> stream);
  void NoteFailure(const std::string& hold, const Error& error);
  // Those with that hold, and the nameless that have ended.
  void RemoveStreams(const std::string& hold, const std::string& why);

  Store& store_;
  const Hooks hooks_;
  RowCache cache_;
  ConsumerPositions consumers_;
  const ChangeSource source_;
  Guarded<std::string> last_failure_;
  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<ChangeStream>> streams_;
};

}  // namespace redoubt
