#pragma once

#include "applier/redo/applier.h"
#include "replica/standby/standby_recovery.h"
#include "replica/standby/upstream.h"
#include "shared/archive/archive_options.h"
#include "shared/role/describe.h"
#include "shared/role/role.h"
#include "shared/upkeep/upkeep.h"

namespace redoubt {

class ArchivedLog;

struct StandbyOptions {
  Duration delay{};
  bool may_cascade = true;
  ArchiveOptions archive;
};

// Where redo has failed. It outlasts the role, since recovery runs between two attempts.
struct RedoFailures {
  Lsa shown, read_to;  // The last commit shown, and how far redo had read.
  int repeats = 0;
};

// Takes a node from nothing to a live copy. Each step (seed, install, rewind) ends the role, so within one
// role the log and the database are either there or not.
class StandbyRole : public Role {
 public:
  StandbyRole(const RoleContext& context, const StandbyOptions& options, RedoFailures& failures,
              HeldFile held);
  ~StandbyRole() override { upstream_.Drop(); }

  std::optional<Ending> Tend(const Orders& orders, Duration& again) override;
  bool Finish() override;
  HeldFile End() override;

  void Show(DatabaseView& view) const override;
  Footing footing() const override;
  void Look(Glimpse& glimpse) override;
  std::string Problem() const override;
  void Describe(v1::DatabaseStatus& status) const override;
  LiveDatabase* database() override { return applier_.get(); }
  Outcome<EpochLsa> Head(std::uint32_t hops, Duration patience) override;
  Lsa Applied() const override { return applier_ ? applier_->state().position : Lsa(); }
  Lsa Settled() const override;
  void CatchUp() override;
  std::string MissingFile() const override { return applier_ ? held_.database->MissingFile() : ""; }

 private:
  void StartApplying(const Commit& shown);
  static Ending Reexamine();
  static Ending RewindTo(Lsa fork, std::string_view which);
  bool IsMakingRoom(const LogState& state);
  void HandleRedoError();
  void HandleStreamError(const Error& error);
  std::optional<Ending> TakeOver(Duration& again);
  std::optional<Ending> TurnTo(const Sighting& upstream);
  std::optional<Ending> SeedFrom(const Sighting& upstream);
  std::optional<Ending> ReseedFrom(const Sighting& upstream);
  void ExplainReseed();
  bool LacksFirstSnapshot() const;
  std::optional<Ending> AwaitLog(const LogState& state, const Upstream::State& upstream, Duration& again);
  std::optional<Ending> InstallIfReady(const LogState& state);
  void TellGroup(const LogState& state, const Upstream::State& upstream);
  void LetMembersGo(const LogState& state);
  void WatchProgress(const LogState& state);
  Currency::Missing Unreceived(const Upstream::State& upstream) const;

  // standby_archive.cc
  bool CatchUpFromArchive(const Peer& source);
  std::optional<Ending> TakeArchiveIfOrdered(const Orders& orders);
  // Sets `reach` to Taking::end.
  std::optional<Ending> TakeArchive(const ArchivedLog& archive, Lsa& reach);

  const RoleContext context_;
  const Workspace& work_ = context_.upkeep.work;
  Neighbours& neighbours_ = context_.upkeep.neighbours;
  const StandbyOptions options_;
  RedoFailures& redo_failures_;
  HeldFile held_;
  std::shared_ptr<Log> log_;  // Null until the node is seeded.
  std::atomic<Duration> clock_offset_{};
  std::optional<WalPublisher> publisher_;
  Guarded<std::optional<Error>> redo_error_;
  std::unique_ptr<Applier> applier_;  // Null until the database is installed.
  std::optional<Upkeep> upkeep_;
  Upstream upstream_;
  Subscription applies_;

  mutable std::atomic<bool> has_snapshot_ = false;
  bool awaits_log_ = false;  // See StandbyStart.
  const Instant started_ = Now();
  std::optional<Reseed> reseed_;  // It waits until some node has given a sound replacement.
  Instant next_reseed_, making_room_until_;
  Duration reseed_pause_{};
  std::string reseed_failure_;
  std::atomic<bool> stuck_ = false;
  Guarded<Taking> taking_;
  Instant next_taking_;
  Duration listing_patience_ = 5s;
  LongReaderWatch long_reader_;
  std::tuple<std::shared_ptr<const Lineage>, std::string, bool> last_shown_;  // To the group.
  Instant stream_damaged_since_ = Instant::max();
  StallWatch stall_;
  Guarded<std::string> concern_;
  const CommitAges commit_ages_{work_.store};
  std::unique_ptr<Neighbours::ArrearsSource> arrears_;
};

}  // namespace redoubt
