#include "primary/role/lending_role.h"

#include "redoubt/v1/admin.pb.h"
#include "shared/role/describe.h"

namespace redoubt {

LendingRole::LendingRole(const RoleContext& context)
    : context_(context),
      log_(context.upkeep.work.store.RequireLog()),
      logger_(*log_, neighbours_.node().name, neighbours_.node().address) {}

std::optional<Ending> LendingRole::Tend(const Orders& orders, Duration& /*again*/) {
  // Only a role that has the file can give it up, or open an epoch on it.
  if (orders.move != Orders::Move::kStay) return Ending();
  const std::shared_ptr<const Lineage> lineage = log_->flushed().lineage;
  if (orders.epoch_id == lineage->current().id && orders.membership &&
      *orders.membership != lineage->membership) {
    logger_.LogMembership(*orders.membership);
    log_->Flush();
  }
  return std::nullopt;
}

std::string LendingRole::Problem() const {
  return "`redoubt run --exclusive` has the database, and nothing is replicated until its command ends";
}

void LendingRole::Describe(v1::DatabaseStatus& status) const {
  DescribeLag({.uncaptured = Now() - started_}, status);
  status.set_lag_at_most_seconds(status.lag_seconds());
}

}  // namespace redoubt
