#pragma once

#include "primary/capture/commit_logger.h"
#include "shared/role/role.h"

namespace redoubt {

// A primary that has closed its database, so that another program can lock it exclusively. It keeps its log,
// its members and its lease. The next role merges what was written, as after a stop.
class LendingRole : public Role {
 public:
  explicit LendingRole(const RoleContext& context);

  std::optional<Ending> Tend(const Orders& orders, Duration& again) override;
  bool Finish() override { return false; }
  HeldFile End() override { return {}; }

  void Show(DatabaseView& view) const override { view.working = view.lent = true; }
  std::string Problem() const override;
  void Describe(v1::DatabaseStatus& status) const override;
  LiveDatabase* database() override { return nullptr; }
  Outcome<EpochLsa> Head(std::uint32_t /*hops*/, Duration /*patience*/) override {
    return std::unexpected(Problem());
  }
  Lsa Applied() const override { return log_->flushed().end.lsa; }
  std::string MissingFile() const override { return {}; }

 private:
  const RoleContext context_;
  Neighbours& neighbours_ = context_.upkeep.neighbours;
  const std::shared_ptr<Log> log_;
  CommitLogger logger_;
  const Instant started_ = Now();
};

}  // namespace redoubt
