#pragma once

#include <map>

#include "shared/cluster/group.h"
#include "shared/decision/grouping.h"

namespace redoubt {

namespace v1 {
class GroupReport;
}

// What a node's configuration says of one database's place in its cluster.
struct ClusterOptions {
  std::string follow;
  std::string group;            // Empty to leave it as its log has it.
  bool group_is_needed = true;  // Else the node is healthy though the group is led from several nodes.
  bool exec_needs_all = false;  // --exec runs only on a node that leads every database.
  FailoverOptions failover;
};

// Sorts a node's primaries and standbys into groups, and keeps a Group running for each. Thread-safe.
class Coordinator {
 public:
  explicit Coordinator(const NodeContext& node);

  // All that are to be served, each with the group that is configured for it. A group is not changed while
  // one that may belong to it is missing.
  void Expect(std::map<std::string, std::string> databases);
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

  using Seen = std::vector<std::pair<Entry*, DatabaseView>>;

  void Regroup();
  // The rest needs the mutex held.
  std::vector<Absentee> FindAbsentees() const;
  void ExplainSplits(const Seen& seen, std::span<const Absentee> absentees);
  void Place(std::uint64_t id, const std::vector<Entry*>& entries, Group::Makeup makeup,
             std::map<std::uint64_t, std::shared_ptr<Group>>& earlier);
  std::shared_ptr<Group> FindAddressee(const PeerReport& poll, bool any_name) const;
  // Null if there is none, or it is in no group yet.
  const Entry* Find(const std::string& name) const;

  const NodeContext& node_;
  mutable std::mutex mutex_;
  std::map<std::string, std::string> expected_;
  bool closed_ = false;
  std::map<std::string, Entry> entries_;
  std::map<std::uint64_t, std::shared_ptr<Group>> groups_;  // Those that have no log yet are in group 0.
  std::map<std::uint64_t, std::shared_ptr<Group>> groups_by_database_;
  std::string failure_;
  Instant next_pass_;
  Task task_;
};

}  // namespace redoubt
