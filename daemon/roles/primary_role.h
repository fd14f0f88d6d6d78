#pragma once

#include "daemon/database/upkeep.h"
#include "daemon/roles/claim.h"
#include "daemon/roles/peer_review.h"
#include "daemon/roles/role.h"
#include "daemon/roles/roster.h"
#include "primary/capture/capture.h"

namespace redoubt {

namespace v1 {
class StepDownRequest;
}

class PrimaryRole : public Role {
 public:
  // The log and the database are open, and the last epoch is this node's.
  explicit PrimaryRole(Site& site);
  ~PrimaryRole() override;

  Sequel Tend(const Intent& intent, Duration& again) override;
  bool Finish() override;
  std::string Problem() const override;
  void Describe(v1::DatabaseStatus& status) const override;
  LiveDatabase* database() override { return &capture_; }
  EpochLsa Head(std::uint32_t hops) override;
  Lsa Applied() const override { return log_->flushed().end.lsa; }

  std::string MissingFile() const override { return site_.database->MissingFile(); }

  bool writable() const { return claim_.terms().writable(); }
  void CatchUp() { capture_.CatchUp(); }

  // As Electable::Lead. Thread-safe.
  void Lead(std::uint32_t epoch, BootTime until, const Members& wait_for, const Members& in_sync);

  // These two are for the supervisor's turn.

  // Returns the end of the step-down record. After a throw this node is still the primary, unless it failed.
  Lsa StepDown(const v1::StepDownRequest& request, const Call& call);
  // False if it was no member.
  bool RemoveMember(const std::string& name);

 private:
  // True once each address has answered or failed.
  bool Greet(const Intent& intent);
  void DropFormerName(const Members& members);
  void KeepRoster();
  void Unfence();
  void Fence(const Callback& check_still_wanted);
  Sequel Yield(const Peer& newer);
  Sequel BecomeStandby();
  void WatchProgress();

  Site& site_;
  const std::shared_ptr<Log> log_;
  const bool sync_;
  Claim claim_;
  Roster roster_;
  PeerReview review_;
  Capture capture_;
  std::optional<Upkeep> upkeep_;

  const Instant started_ = Now();
  std::optional<Commit> last_commit_;  // Set once nothing more may be logged.
  LongReaderWatch long_reader_;
  StallWatch commits_stall_, beats_stall_;
  std::uint64_t commits_at_last_flush_ = 0;
  Lsa last_flush_;
  std::atomic<bool> greeted_all_ = false;
  Guarded<std::string> concern_;
};

}  // namespace redoubt
