#pragma once

#include <set>

#include "shared/cluster/group.h"

namespace redoubt {

namespace v1 {
class GroupReport;
}

// What a node's configuration says of one database's place in its cluster.
struct ClusterOptions {
  std::string follow;
  std::string group;            // Empty to leave it as its log has it.
  bool group_is_needed = true;  // Else the node is healthy though the group is led from several nodes.
  EtcdOptions etcd;
};

// Sorts a node's primaries and standbys into groups, and keeps a Group running for each. Thread-safe.
class Coordinator {
 public:
  explicit Coordinator(const NodeContext& node);

  // The names of all that are to be served. No group is changed while one of them is missing.
  void Expect(std::set<std::string> names);
  // The daemon is stopping, so a database that goes has not left its group.
  void Close();
  void Add(const std::string& name, std::shared_ptr<Governed> database, ClusterOptions options);
  // Its group no longer steers it on return.
  void Remove(const std::string& name);

  v1::GroupReport Answer(const v1::GroupReport& poll);

  // These act on the database's group.
  PromotionOutcome Promote(const std::string& name, PromotionRequest request,
                           const Group::Listener& listener);
  // Throws Fault::kUnreachable if it is in none yet.
  std::shared_ptr<Group> GroupOf(const std::string& name) const;
  // As Group::Problems.
  std::pair<std::string, std::string> Problems(const std::string& name) const;
  void Describe(const std::string& name, v1::DatabaseStatus& status) const;

 private:
  struct Entry {
    std::shared_ptr<Governed> database;
    ClusterOptions options;
    std::shared_ptr<Group> group;
    std::uint64_t database_id = 0;
    bool known = false;
    std::string apart;  // Why it is not with the others that the configuration puts in its group.
  };

  void Regroup();
  // The rest needs the mutex held.
  void Place(std::uint64_t id, const std::vector<Entry*>& entries, Group::Makeup makeup,
             std::map<std::uint64_t, std::shared_ptr<Group>>& earlier);
  std::shared_ptr<Group> FindAddressee(const PeerReport& poll, bool any_name) const;
  // Null if there is none, or it is in no group yet.
  const Entry* Find(const std::string& name) const;

  const NodeContext& node_;
  mutable std::mutex mutex_;
  std::set<std::string> expected_;
  bool closed_ = false;
  std::map<std::string, Entry> entries_;
  std::map<std::uint64_t, std::shared_ptr<Group>> groups_;  // Those that have no log yet are in group 0.
  std::map<std::uint64_t, std::shared_ptr<Group>> groups_by_database_;
  std::string failure_;
  Instant next_pass_;
  Task task_;
};

}  // namespace redoubt
