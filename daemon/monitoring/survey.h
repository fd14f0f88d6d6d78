#pragma once

#include "daemon/supervisor/node.h"
#include "redoubt/v1/admin.pb.h"

namespace redoubt {

// A silent node costs about this long.
inline constexpr Duration kPeerPatience = 1s;

struct SurveyedNode {
  v1::NodeStatus status;  // Without an answer, only the name and the address by which it is known.
  std::string error;
};

// Asks every node that can be found from this one, through upstreams, members and followers. This node comes
// first. Throws as Node::Status does.
std::vector<SurveyedNode> SurveyCluster(const Node& node, v1::StatusRequest request);

// Calls `visit(name, address)` for each node that a status points to. An upstream has no name.
void ForEachNeighbour(const v1::DatabaseStatus& database, const auto& visit) {
  for (const v1::MemberStatus& member : database.members()) visit(member.node(), member.address());
  for (const v1::FollowerStatus& follower : database.followers()) visit(follower.node(), follower.address());
  visit(std::string(), database.upstream());
}

}  // namespace redoubt
