#pragma once

#include "primary/capture/capture.h"
#include "primary/recovery/primary_file.h"
#include "primary/role/gatekeeper.h"
#include "shared/role/role.h"

namespace redoubt {

struct PrimaryOptions {
  bool sync = false;
  Duration sync_timeout{};
  bool superseded = false;  // As in Ending.
  bool behind_proxy = false;
};

class PrimaryRole : public Role {
 public:
  // The log is open, and its last epoch is this node's.
  PrimaryRole(const RoleContext& context, const PrimaryOptions& options, PrimaryFile file);

  std::optional<Ending> Tend(const Orders& orders, Duration& again) override;
  bool Finish() override;
  HeldFile End() override;

  void Show(DatabaseView& view) const override;
  void Hold(const Claim& claim) override { gatekeeper_.Hold(claim); }
  void CatchUp() override { capture_.CatchUp(); }
  bool Leads() const override { return gatekeeper_.Leads(); }
  bool AllowsWrites() const override { return gatekeeper_.AllowsWrites(); }

  Footing footing() const override;
  void Look(Glimpse& glimpse) override;

  std::string Problem() const override;
  void Describe(v1::DatabaseStatus& status) const override;
  LiveDatabase* database() override { return &capture_; }
  Outcome<EpochLsa> Head(std::uint32_t hops, Duration patience) override;
  Lsa Applied() const override { return log_->flushed().end.lsa; }
  std::string MissingFile() const override { return database_.MissingFile(); }

 private:
  std::unique_ptr<Acknowledger> MakeAcknowledger(const PrimaryOptions& options);
  std::optional<Ending> Obey(const Orders& orders, Duration& again);
  void Unfence();
  // These two fail if a transaction is in the way.
  bool SeesGap();
  bool TryFence();
  Ending StepDown(const std::string& successor);
  Ending Yield(const Orders& orders);
  // Logs `last_records`, and nothing after them.
  Ending Retire(const std::function<void(CommitLogger&)>& last_records);
  void Watch();

  const RoleContext context_;
  const Workspace& work_ = context_.upkeep.work;
  Neighbours& neighbours_ = context_.upkeep.neighbours;
  const bool behind_proxy_;
  PrimaryFile file_;
  DatabaseFile& database_;
  const std::shared_ptr<Log> log_;
  Gatekeeper gatekeeper_;
  Capture capture_;
  std::optional<Upkeep> upkeep_;

  Guarded<std::optional<int>> writer_;
  LongReaderWatch long_reader_;
  StallWatch commits_stall_, flush_stall_, beats_stall_;
  Guarded<std::string> concern_;
  std::unique_ptr<Neighbours::ArrearsSource> arrears_;
};

// Commits that are made through another hard link go to another -wal. Empty if there is no such link.
std::string SecondNameProblem(const PosixFile& database);

}  // namespace redoubt
