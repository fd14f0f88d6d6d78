#include "daemon/monitoring/checks.h"

#include <fmt/core.h>

#include "shared/base/text.h"

namespace redoubt {

Objection CheckHealthy(const v1::DatabaseStatus& database) {
  if (database.healthy()) return {};
  if (!database.problem().empty()) return database.problem();
  return database.activity().empty() ? "it is starting" : database.activity();
}

Objection CheckPrimary(const v1::DatabaseStatus& database) {
  if (database.role() != "primary") return "it is not the primary";
  if (database.handing_over()) return "it is handing over to another node";
  if (database.writable()) return {};
  return CheckHealthy(database).value_or("it takes no writes at present");
}

Objection CheckReplica(const v1::DatabaseStatus& database, std::optional<Duration> lag_max) {
  if (database.role() != "standby" && database.role() != "replica") return "it is not a follower";
  if (!database.healthy()) return CheckHealthy(database);
  if (!database.connected()) return fmt::format("it is out of contact with {}", database.upstream());
  if (lag_max && database.lag_seconds() > Seconds(*lag_max)) {
    return fmt::format("it is {:.3f} s behind", database.lag_seconds());
  }
  return {};
}

Objection CheckAll(const v1::NodeStatus& status, const HealthCheck& check) {
  if (status.databases().empty()) return "no database is served\n";
  std::string lines;
  for (const v1::DatabaseStatus& database : status.databases()) {
    if (const Objection why = check(database)) lines += Printable(database.name() + ": " + *why) + '\n';
  }
  return lines.empty() ? Objection() : lines;
}

}  // namespace redoubt
