// What load balancers ask of a database. Each check gives the reason that it fails, or nothing.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "redoubt/v1/admin.pb.h"
#include "shared/base/clock.h"

namespace redoubt {

using Objection = std::optional<std::string>;
using HealthCheck = std::function<Objection(const v1::DatabaseStatus&)>;

Objection CheckHealthy(const v1::DatabaseStatus& database);
// A primary that has lost its standbys is unhealthy, but still the place to write.
Objection CheckPrimary(const v1::DatabaseStatus& database);
Objection CheckReplica(const v1::DatabaseStatus& database, std::optional<Duration> lag_max);

// A line for each database that fails. A node without databases fails too.
Objection CheckAll(const v1::NodeStatus& status, const HealthCheck& check);

}  // namespace redoubt
