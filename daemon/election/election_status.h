#pragma once

#include "daemon/election/elector.h"

namespace redoubt {

namespace v1 {
class ElectionStatus;
}

// Puts the summary into words. Returns the obstacle if it makes the node unhealthy: one that the operator
// chose, or that the roles report themselves, does not.
std::string DescribeElection(const ElectionSummary& summary, const std::string& etcd_failure,
                             const std::string& name_key, v1::ElectionStatus& status);

}  // namespace redoubt
