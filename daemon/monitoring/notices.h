// What an operator should know of one database, from all that its nodes say. These functions do no I/O.
#pragma once

#include <span>
#include <vector>

#include "redoubt/v1/admin.pb.h"

namespace redoubt {

// The first of a list is the node that asked the others.
struct NodeView {
  std::string_view name, address;  // The name is empty if only the address is known.
  const v1::DatabaseStatus* database = nullptr;
  std::string_view error;  // Why there is no status.
};

struct FollowerLag {
  std::string_view name;
  double seconds = 0, delay_seconds = 0;
};

// The one with the latest epoch, or null if none answers.
const NodeView* FindPrimary(std::span<const NodeView> nodes);
// Of the standbys and table replicas. Where a follower and its source disagree, the worse figure stands.
std::vector<FollowerLag> LagsOfFollowers(std::span<const NodeView> nodes);

// The worst first. None if all is well.
std::vector<v1::Notice> FindNotices(std::span<const NodeView> nodes);
v1::Notice AllIsWell(std::span<const NodeView> nodes);

}  // namespace redoubt
