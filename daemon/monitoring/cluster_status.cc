#include "daemon/monitoring/cluster_status.h"

#include <algorithm>
#include <set>

#include "daemon/monitoring/status.h"

namespace redoubt {
namespace {

using ClusterPeer = v1::ClusterStatus::Peer;

constexpr std::size_t kPeersMax = 64;
constexpr Duration kPeerPatience = 1s;

class ClusterSurvey {
 public:
  ClusterSurvey(const NodeContext& context, v1::ClusterStatus& cluster)
      : context_(context), cluster_(cluster) {}

  void Run(const v1::DatabaseStatus& own) {
    request_.set_database(own.name());
    request_.set_or_only(true);
    ClusterPeer self;
    self.set_node(context_.name);
    self.set_address(context_.address);
    *self.mutable_database() = own;
    asked_ = {context_.address};
    Record(self);
    // Answers add questions, which are all under way at once.
    for (std::size_t next = 0; next < questions_.size(); ++next) Record(Await(questions_[next]));
  }

 private:
  struct Question {
    std::string node, address;
    CallTo<method::kStatus> call;
    Instant deadline;
  };

  void Ask(const std::string& node, const std::string& address) {
    if (address.empty() || asked_.size() >= kPeersMax || !asked_.insert(address).second) return;
    questions_.push_back(
        {node, address, context_.connect(address)->Start(method::kStatus, request_), Now() + kPeerPatience});
  }

  static ClusterPeer Await(const Question& question) {
    ClusterPeer peer;
    peer.set_node(question.node);
    peer.set_address(question.address);
    try {
      v1::NodeStatus status;
      question.call->Read(status, std::max<Duration>(question.deadline - Now(), 10ms));
      if (status.databases().empty()) throw Error(Fault::kDamaged, "its answer was empty");
      peer.set_node(status.node());
      peer.set_address(status.address());
      *peer.mutable_database() = status.databases(0);
    } catch (const Error& error) {
      peer.set_error(error.what());
    }
    return peer;
  }

  // One node may have been asked under two addresses; an answer wins over a failure.
  void Record(const ClusterPeer& peer) {
    auto& peers = *cluster_.mutable_peers();
    const auto known = std::find_if(peers.begin(), peers.end(), [&](const ClusterPeer& other) {
      return !peer.node().empty() && other.node() == peer.node();
    });
    if (known != peers.end() && known->has_database()) return;
    (known == peers.end() ? *peers.Add() : *known) = peer;
    for (const v1::MemberStatus& member : peer.database().members()) Ask(member.node(), member.address());
    for (const v1::FollowerStatus& follower : peer.database().followers())
      Ask(follower.node(), follower.address());
    Ask({}, peer.database().upstream());
  }

  const NodeContext& context_;
  v1::ClusterStatus& cluster_;
  v1::StatusRequest request_;
  std::set<std::string> asked_;
  std::vector<Question> questions_;
};

}  // namespace

v1::ClusterStatus GatherClusterStatus(const Node& node, const std::string& database) {
  v1::ClusterStatus cluster;
  const v1::NodeStatus all = node.Status({});
  for (const v1::DatabaseStatus& each : all.databases()) {
    v1::ClusterStatus::Summary& summary = *cluster.add_databases();
    summary.set_name(each.name());
    summary.set_healthy(each.healthy());
  }
  if (all.databases().empty())
    throw Error(Fault::kUsage, "no database is served", "add one to the configuration");
  v1::StatusRequest request;
  request.set_database(database.empty() ? all.databases(0).name() : database);
  ClusterSurvey(node.context(), cluster).Run(node.Status(request).databases(0));
  return cluster;
}

}  // namespace redoubt
