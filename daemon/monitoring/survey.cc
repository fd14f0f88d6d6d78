#include "daemon/monitoring/survey.h"

#include <algorithm>
#include <deque>
#include <set>

namespace redoubt {
namespace {

constexpr std::size_t kPeersMax = 64;

class Survey {
 public:
  Survey(const NodeContext& context, v1::StatusRequest request)
      : context_(context), request_(std::move(request)), asked_{context.address} {}

  std::vector<SurveyedNode> Run(v1::NodeStatus own) {
    Record({std::move(own)});
    // Answers add questions, which are all under way at once.
    for (; !questions_.empty(); questions_.pop_front()) Record(Await(questions_.front()));
    return std::move(nodes_);
  }

 private:
  struct Question {
    std::string node, address;
    CallTo<method::kStatus> call;
    Instant deadline;
  };

  void Ask(const std::string& node, const std::string& address) {
    if (address.empty() || asked_.size() >= kPeersMax || !asked_.insert(address).second) return;
    // It takes a while to describe thousands of databases.
    const Duration patience = request_.database().empty() ? 2 * kPeerPatience : kPeerPatience;
    questions_.push_back(
        {node, address, context_.connect(address)->Start(method::kStatus, request_), Now() + patience});
  }

  static SurveyedNode Await(const Question& question) {
    SurveyedNode peer;
    try {
      if (question.call->Read(peer.status, std::max<Duration>(question.deadline - Now(), 10ms))) return peer;
      peer.error = "its answer was empty";
    } catch (const Error& error) {
      peer.error = error.what();
    }
    peer.status.set_node(question.node);
    peer.status.set_address(question.address);
    return peer;
  }

  // One node may have been asked under two addresses; an answer wins over a failure.
  void Record(SurveyedNode peer) {
    const auto known = std::ranges::find_if(nodes_, [&](const SurveyedNode& other) {
      return !peer.status.node().empty() && other.status.node() == peer.status.node();
    });
    if (known != nodes_.end() && known->error.empty()) return;
    for (const v1::DatabaseStatus& database : peer.status.databases())
      ForEachNeighbour(database, std::bind_front(&Survey::Ask, this));
    known == nodes_.end() ? nodes_.push_back(std::move(peer)) : void(*known = std::move(peer));
  }

  const NodeContext& context_;
  const v1::StatusRequest request_;
  std::set<std::string> asked_;
  std::deque<Question> questions_;
  std::vector<SurveyedNode> nodes_;
};

}  // namespace

std::vector<SurveyedNode> SurveyCluster(const Node& node, v1::StatusRequest request) {
  v1::NodeStatus own = node.Status(request);
  request.set_or_only(true);
  return Survey(node.context(), std::move(request)).Run(std::move(own));
}

}  // namespace redoubt
