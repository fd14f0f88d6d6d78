#pragma once

#include "applier/redo/applier.h"
#include "daemon/database/upkeep.h"
#include "daemon/recovery/standby_recovery.h"
#include "daemon/roles/role.h"
#include "daemon/roles/upstream.h"

namespace redoubt {

// Takes a node from nothing to a live copy. Each step (seed, install, rewind) ends the role, so within one
// role the log and the database are either there or not.
class StandbyRole : public Role {
 public:
  explicit StandbyRole(Site& site);
  ~StandbyRole() override;

  Sequel Tend(const Intent& intent, Duration& again) override;
  bool Finish() override;
  std::string Problem() const override;
  void Describe(v1::DatabaseStatus& status) const override;
  LiveDatabase* database() override { return applier_.get(); }
  EpochLsa Head(std::uint32_t hops) override;
  Lsa Applied() const override { return applier_ ? applier_->state().position : Lsa(); }
  std::string MissingFile() const override { return applier_ ? site_.database->MissingFile() : ""; }
  bool IsStuck() const override { return stuck_; }

  Upstream::State upstream() const { return upstream_.state(); }

 private:
  void StartApplying(const Commit& shown);
  Sequel Reexamine();
  bool IsMakingRoom(const LogState& state);
  void HandleRedoError();
  void HandleStreamError(const Error& error);
  // Non-zero if this node should open that epoch.
  std::uint32_t EpochToOpen(const Intent& intent, const LogState& state, Duration& again);
  Sequel TakeOver(std::uint32_t epoch, const Intent& intent, Duration& again);
  Sequel TurnTo(const Sighting& upstream);
  Sequel SeedFrom(const Sighting& upstream);
  Sequel ReseedFrom(const Sighting& upstream);
  void ExplainReseed();
  Sequel InstallIfReady(const LogState& state);
  void LetMembersGo(const LogState& state);
  void WatchProgress(const LogState& state);

  Site& site_;
  std::shared_ptr<Log> log_;  // Null until the node is seeded.
  std::optional<WalPublisher> publisher_;
  Guarded<std::optional<Error>> redo_error_;
  std::unique_ptr<Applier> applier_;  // Null until the database is installed.
  std::optional<Upkeep> upkeep_;
  Upstream upstream_;
  Subscription applies_;

  std::optional<Reseed> reseed_;  // It waits until some node has given a sound replacement.
  Instant next_reseed_, making_room_until_;
  Duration reseed_pause_{};
  std::string reseed_failure_;
  std::atomic<bool> stuck_ = false;
  LongReaderWatch long_reader_;
  std::pair<std::uint64_t, std::string> last_role_record_;
  Instant named_at_ = Instant::max(), stream_damaged_since_ = Instant::max();
  StallWatch stall_;
  Guarded<std::string> concern_;
};

}  // namespace redoubt
